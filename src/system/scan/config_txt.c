/*
 * What config.txt selects: command line, kernel and initramfs. A card may be meant for several models, so
 * it is read once without filters and once for each filter that it has.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum key {
    KEY_KERNEL,
    KEY_CMDLINE,
    KEY_PREFIX,
    KEY_INITRAMFS,
    KEY_RAMFSFILE,
    KEY_AUTO_INITRAMFS,
    KEY_COUNT
};
static const char *const key_names[] = {"kernel",    "cmdline",   "os_prefix",
                                        "initramfs", "ramfsfile", "auto_initramfs"};
static const char *const kernel_endings[] = {"8", "_2712", "7l", "7", ""};

enum {
    SETTING_LIMIT = 200,
    INCLUDE_LIMIT = 100
};

struct setting {
    enum key key;
    char filter[64];
    char value[100]; /* the firmware cuts lines at 98 characters */
    bool dormant;
};

struct configuration {
    struct boot_chain *chain;
    struct volume *volume;
    unsigned partition;
    struct strings top; /* the names in the partition's top directory */
    unsigned includes;
    char filter[64];
    bool dormant; /* under [none] or [tryboot] */
    size_t count;
    struct setting items[SETTING_LIMIT];
};

static int take_setting(struct configuration *configuration, const struct text *text,
                        const struct assignment *line)
{
    struct span rest = line->value, word;
    next_word(text, &rest, "", &word);
    AUTO_FREE char *value = span_copy(text, span_unquote(text, word));
    if (span_is(text, line->name, "[")) {
        bool is_all = strcasecmp(value, "all") == 0;
        configuration->dormant =
            !is_all && (configuration->dormant || span_is_any(text, word, ARGV("none", "tryboot")));
        COPY_STRING(configuration->filter, is_all ? "" : value);
    }
    for (enum key key = 0; key < KEY_COUNT; key++) {
        if (!span_is(text, line->name, key_names[key]))
            continue;
        if (configuration->count == SETTING_LIMIT)
            return refuse("config.txt chooses boot files more than the limit of %d times", SETTING_LIMIT);
        struct setting *setting = &configuration->items[configuration->count++];
        *setting = (struct setting){.key = key == KEY_RAMFSFILE ? KEY_INITRAMFS : key,
                                    .dormant = configuration->dormant};
        COPY_STRING(setting->filter, configuration->filter);
        COPY_STRING(setting->value, value);
    }
    return 0;
}

static int read_settings(struct configuration *configuration, const char *name, unsigned depth)
{
    if (depth == INCLUDE_DEPTH_LIMIT || ++configuration->includes > INCLUDE_LIMIT)
        return with_remedy(
            refuse("%s is part of an include loop in config.txt, or past the limit of %d files "
                   "or %d levels",
                   name, INCLUDE_LIMIT, INCLUDE_DEPTH_LIMIT),
            "Remove the include line that leads back.");
    AUTO_FREE char *path = xformat("/%s", name + strspn(name, "/"));
    AUTO(text_free) struct text text = {0};
    if (TRY(volume_kind(configuration->volume, path)) == FILE_REGULAR)
        TRY(volume_read(configuration->volume, path, BOOT_FILE_LIMIT, &text));
    struct assignment line;
    for (size_t position = 0; config_txt_next(&text, &position, &line);) {
        AUTO_FREE char *included = span_is(&text, line.name, "include") ? span_copy(&text, line.value) : NULL;
        TRY(included ? read_settings(configuration, included, depth + 1)
                     : take_setting(configuration, &text, &line));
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

static void kernel_names(const char *const *values, struct strings *names)
{
    if (values[KEY_KERNEL])
        strings_add(names, values[KEY_KERNEL]);
    for (size_t i = 0; !values[KEY_KERNEL] && i < COUNT_OF(kernel_endings); i++)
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

static char *initramfs_name(const char *const *values, const char *kernel)
{
    const char *named = values[KEY_INITRAMFS];
    if (named)
        return xstrndup(named, strcspn(named, ","));
    if (!streq(values[KEY_AUTO_INITRAMFS], "1") || !starts_with(kernel, "kernel"))
        return NULL;
    kernel += strlen("kernel");
    return xformat("initramfs%.*s", (int)strcspn(kernel, "."), kernel);
}

static void add_entry(const struct configuration *configuration, const char *const *values,
                      const char *prefix, const char *kernel_name)
{
    AUTO_FREE char *kernel = find_file(configuration, prefix, kernel_name);
    AUTO_FREE char *name = initramfs_name(values, kernel_name);
    AUTO_FREE char *initramfs = name ? find_file(configuration, prefix, name) : NULL;
    if (!kernel && !values[KEY_KERNEL])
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

/* As a model sees it to which the filter of `chosen` applies, and no other. */
static int evaluate(const struct configuration *configuration, const struct setting *chosen)
{
    const char *values[KEY_COUNT] = {[KEY_CMDLINE] = "cmdline.txt", [KEY_PREFIX] = ""};
    FOR_EACH (setting, configuration)
        if ((!*setting->filter || streq(setting->filter, chosen->filter)) &&
            (chosen->dormant || !setting->dormant))
            values[setting->key] = setting->value;

    AUTO(strings_free) struct strings kernels = {0};
    kernel_names(values, &kernels);
    const char *prefix = values[KEY_PREFIX];
    TRY(add_cmdline(configuration, prefix, values[KEY_CMDLINE], true));
    if (*prefix && !has_kernel(configuration, prefix, &kernels) && has_kernel(configuration, "", &kernels))
        prefix = "";
    TRY(add_cmdline(configuration, prefix, values[KEY_CMDLINE], chosen->dormant));
    FOR_EACH (kernel, &kernels)
        if (!chosen->dormant && !strcasestr(*kernel, "u-boot") && !strcasestr(*kernel, "uboot"))
            add_entry(configuration, values, prefix, *kernel);
    return 0;
}

static int add_selected(struct configuration *configuration, const char *name, bool dormant)
{
    configuration->count = configuration->includes = 0;
    configuration->filter[0] = '\0';
    configuration->dormant = false;
    TRY(read_settings(configuration, name, 0));
    TRY(evaluate(configuration, &(struct setting){.dormant = dormant}));
    for (size_t i = 0; i < configuration->count; i++) {
        struct setting chosen = configuration->items[i];
        chosen.dormant |= dormant;
        if (*chosen.filter && (!i || !streq(chosen.filter, configuration->items[i - 1].filter)))
            TRY(evaluate(configuration, &chosen));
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
    AUTO_FREE struct configuration *configuration = xalloc(sizeof(*configuration));
    configuration->chain = chain;
    configuration->partition = partition;
    if (!TRY(volumes_get(chain->details->volumes, partition, &configuration->volume)))
        return 0;
    int status = add_all(configuration);
    strings_free(&configuration->top);
    return status;
}
