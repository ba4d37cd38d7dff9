/*
 * What config.txt selects: command line, kernel and initramfs. A card may be meant for several models, so
 * it is read once without filters and once for each filter that it has.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/tuning.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define VIEW_LIMIT 200

static const char *const kernel_endings[] = {"8", "_2712", "7l", "7", ""};

struct configuration {
    struct boot_chain *chain;
    struct volume *volume;
    unsigned partition;
    struct strings top; /* the names in the partition's top directory */
};

/* What config.txt says in one view. */
struct selection {
    const char *kernel, *cmdline, *prefix, *initramfs;
    bool finds_initramfs;
};

static int load(void *volume, const char *path, struct text *out)
{
    return TRY(volume_kind(volume, path)) == FILE_REGULAR ? volume_read(volume, path, BOOT_FILE_LIMIT, out)
                                                          : 0;
}

int volume_read_config(struct volume *volume, const char *path, struct config *out)
{
    return config_read(path, load, volume, out);
}

int chain_autoboot_partition(const struct boot_chain *chain)
{
    FOR_EACH (partition, chain->details->table) {
        struct volume *volume;
        AUTO(config_free) struct config config = {0};
        if (!filesystem_kind(partition->fs.type)->firmware_reads ||
            !TRY(volumes_get(chain->details->volumes, partition->number, &volume)))
            continue;
        TRY(volume_read_config(volume, "/autoboot.txt", &config));
        const char *value = config_get(&config, &(struct config_filter){0}, "boot_partition");
        unsigned long number = value ? strtoul(value, NULL, 0) : 0;
        return number <= PARTITION_LIMIT ? (int)number : 0;
    }
    return 0;
}

/* NULL if it is missing. A name that starts with a slash takes no prefix. */
static char *find_file(const struct configuration *configuration, const char *prefix, const char *name)
{
    char *path = xformat("/%s%s", *name == '/' ? "" : prefix, name + strspn(name, "/"));
    FOR_EACH (present, &configuration->top)
        if (strcasecmp(*present, path + 1) == 0) {
            free(path);
            return xformat("/%s", *present);
        }
    if (strchr(path + 1, '/') && volume_kind(configuration->volume, path) == FILE_REGULAR)
        return path;
    free(path);
    return NULL;
}

static void kernel_names(const struct selection *selection, struct strings *names)
{
    if (selection->kernel)
        strings_add(names, selection->kernel);
    for (size_t i = 0; !selection->kernel && i < COUNT_OF(kernel_endings); i++)
        strings_format(names, "kernel%s.img", kernel_endings[i]);
}

static bool has_kernel(const struct configuration *configuration, const char *prefix,
                       const struct strings *names)
{
    FOR_EACH (name, names) {
        AUTO_FREE char *path = find_file(configuration, prefix, *name);
        if (path)
            return true;
    }
    return false;
}

static char *initramfs_name(const struct selection *selection, const char *kernel)
{
    const char *named = selection->initramfs;
    if (named)
        return xstrndup(named, strcspn(named, ","));
    if (!selection->finds_initramfs || !starts_with(kernel, "kernel"))
        return NULL;
    kernel += strlen("kernel");
    return xformat("initramfs%.*s", (int)strcspn(kernel, "."), kernel);
}

static void add_entry(const struct configuration *configuration, const struct selection *selection,
                      const char *prefix, const char *kernel_name)
{
    AUTO_FREE char *kernel = find_file(configuration, prefix, kernel_name);
    AUTO_FREE char *name = initramfs_name(selection, kernel_name);
    AUTO_FREE char *initramfs = name ? find_file(configuration, prefix, name) : NULL;
    if (!kernel && !selection->kernel)
        return;
    FOR_EACH (known, &configuration->chain->details->entries)
        if (streq(known->kernel, kernel) &&
            (streq(known->initramfs, initramfs) || known->initramfs == initramfs))
            return;
    struct boot_entry *entry = chain_add_entry(configuration->chain, configuration->partition);
    entry->kernel = kernel ? xstrdup(kernel) : NULL;
    entry->initramfs = initramfs ? xstrdup(initramfs) : NULL;
    entry->lacks_initramfs = !initramfs; /* the firmware boots on without it */
    entry->missing = kernel ? NULL : xstrdup(kernel_name);
}

static int add_cmdline(const struct configuration *configuration, const char *prefix, const char *name,
                       bool dormant)
{
    struct chain_file model = {
        .format = FORMAT_CMDLINE, .partition = configuration->partition, .dormant = dormant};
    AUTO_FREE char *path = find_file(configuration, prefix, name);
    return path ? chain_add_file(configuration->chain, model, path) : 0;
}

static const char *or_else(const char *value, const char *otherwise)
{
    return value ? value : otherwise;
}

static int evaluate(const struct configuration *configuration, const struct config *config,
                    struct config_filter view, bool dormant)
{
    dormant |=
        view.none || view.tryboot || (view.boot_partition && view.boot_partition != configuration->partition);
    if (!view.boot_partition)
        view.boot_partition = configuration->partition;
    const struct selection selection = {
        .kernel = config_get(config, &view, "kernel"),
        .cmdline = or_else(config_get(config, &view, "cmdline"), "cmdline.txt"),
        .prefix = or_else(config_get(config, &view, "os_prefix"), ""),
        .initramfs = config_get(config, &view, "initramfs"),
        .finds_initramfs = streq(config_get(config, &view, "auto_initramfs"), "1")};

    AUTO(strings_free) struct strings kernels = {0};
    kernel_names(&selection, &kernels);
    const char *prefix = selection.prefix;
    TRY(add_cmdline(configuration, prefix, selection.cmdline, true));
    if (*prefix && !has_kernel(configuration, prefix, &kernels) && has_kernel(configuration, "", &kernels))
        prefix = "";
    TRY(add_cmdline(configuration, prefix, selection.cmdline, dormant));
    FOR_EACH (kernel, &kernels)
        if (!dormant && !strcasestr(*kernel, "u-boot") && !strcasestr(*kernel, "uboot"))
            add_entry(configuration, &selection, prefix, *kernel);
    return 0;
}

static bool chooses_a_file(const char *key)
{
    for (const char *const *known = ARGV("kernel", "cmdline", "os_prefix", "initramfs", "auto_initramfs");
         *known; known++)
        if (strcasecmp(key, *known) == 0)
            return true;
    return false;
}

static int add_selected(const struct configuration *configuration, const char *name, bool dormant)
{
    AUTO(config_free) struct config config = {0};
    const struct config_filter plain = {0};
    unsigned views = 0;
    TRY(volume_read_config(configuration->volume, name, &config));
    TRY(evaluate(configuration, &config, plain, dormant));
    FOR_EACH (setting, &config) {
        if (!chooses_a_file(setting->key) || config_applies(&setting->filter, &plain))
            continue;
        if (++views > VIEW_LIMIT)
            return refuse("config.txt chooses boot files more than the limit of %d times", VIEW_LIMIT);
        TRY(evaluate(configuration, &config, setting->filter, dormant));
    }
    return 0;
}

static int add_all(struct configuration *configuration)
{
    TRY(volume_list(configuration->volume, "/", &configuration->top));
    AUTO_FREE char *config = find_file(configuration, "", "config.txt");
    if (!config)
        config = find_file(configuration, "", "config.txt" HIDDEN_SUFFIX);
    AUTO_FREE char *tryboot = find_file(configuration, "", "tryboot.txt");
    AUTO_FREE char *cmdline = find_file(configuration, "", "cmdline.txt");
    struct chain_file model = {.format = FORMAT_CONFIG_TXT, .partition = configuration->partition};
    if (config)
        TRY(chain_add_file(configuration->chain, model, config));
    if (config || cmdline)
        TRY(add_selected(configuration, config ? config : "config.txt", false));
    if (tryboot)
        TRY(add_selected(configuration, tryboot, true));
    /* Ubuntu rotates its boot files through the last three. */
    for (const char *const *prefix = ARGV("", "current/", "new/", "old/"); config && *prefix; prefix++)
        TRY(add_cmdline(configuration, *prefix, "cmdline.txt", true));
    return 0;
}

int chain_add_config_txt(struct boot_chain *chain, unsigned partition)
{
    struct configuration configuration = {.chain = chain, .partition = partition};
    if (!TRY(volumes_get(chain->details->volumes, partition, &configuration.volume)))
        return 0;
    int status = add_all(&configuration);
    strings_free(&configuration.top);
    return status;
}
