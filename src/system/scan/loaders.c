/* Finding the loader's files, and which of them an ordinary boot uses. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

#include <fnmatch.h>
#include <string.h>

static const struct {
    const char *pattern;
    enum format format;
    bool dormant; /* the source of another file */
} loader_files[] = {
    {"extlinux/extlinux.conf", FORMAT_EXTLINUX, false},
    {"boot.scr", FORMAT_SCRIPT, false},
    {"boot.scr.uimg", FORMAT_SCRIPT, false},
    {"boot.ini", FORMAT_SCRIPT, false},
    {"s905_autoscript", FORMAT_SCRIPT, false},
    {"emmc_autoscript", FORMAT_SCRIPT, false},
    {"boot.cmd", FORMAT_SCRIPT, true},
    {"boot.txt", FORMAT_SCRIPT, true},
    {"boot.ini.default", FORMAT_ENV, true},
    {"config.ini", FORMAT_ENV, false},
    {"*Env.txt", FORMAT_ENV, false},
    {"uEnv.ini", FORMAT_ENV, false},
    {"loader/entries/*.conf", FORMAT_BLS, false},
    {"grub*/grub.cfg", FORMAT_GRUB, false},
    {"EFI/*/grub.cfg", FORMAT_GRUB, false},
};

static int add_extlinux_includes(struct boot_chain *chain, struct strings *open)
{
    struct chain_file *file = &chain->details->files.items[chain->details->files.count - 1];
    struct chain_file model = {.format = FORMAT_EXTLINUX, .partition = file->partition, .dormant = true};
    AUTO_FREE char *directory = path_parent(file->path);
    AUTO(strings_free) struct strings includes = {0};
    AUTO(strings_free) struct strings nested = {0};
    FOR_EACH (path, open)
        strings_add(&nested, *path);
    strings_add(&nested, file->path);
    extlinux_includes(&file->text, &includes);
    FOR_EACH (include, &includes) {
        AUTO_FREE char *path =
            xformat("%s/%s", **include == '/' ? "" : directory, *include + (**include == '/'));
        if (strings_contain(&nested, path) || nested.count >= INCLUDE_DEPTH_LIMIT)
            return refuse("%s is part of an include loop, or nested past the limit of %d", path,
                          INCLUDE_DEPTH_LIMIT);
        if (TRY(chain_add_file(chain, model, path)))
            TRY(add_extlinux_includes(chain, &nested));
    }
    return 0;
}

/* `names` are those in `directory`. */
static int add_matches(struct boot_chain *chain, struct volume *volume, struct chain_file model,
                       const char *directory, const struct strings *names, const char *pattern)
{
    const char *slash = strchr(pattern, '/');
    AUTO_FREE char *first = xstrndup(pattern, strcspn(pattern, "/"));
    FOR_EACH (name, names) {
        /* A hidden file still tells the root, until an upgrade writes it anew. */
        AUTO_FREE char *original = unhidden_name(*name);
        if (fnmatch(first, original, FNM_CASEFOLD | FNM_PERIOD) != 0 ||
            (!streq(original, *name) && strings_contain(names, original)))
            continue;
        AUTO_FREE char *path = xformat("%s/%s", directory, *name);
        AUTO(strings_free) struct strings inside = {0};
        if (slash && TRY(volume_list(volume, path, &inside)))
            TRY(add_matches(chain, volume, model, path, &inside, slash + 1));
        else if (!slash && TRY(chain_add_file(chain, model, path)) && model.format == FORMAT_EXTLINUX)
            TRY(add_extlinux_includes(chain, &inside));
    }
    return 0;
}

int chain_add_loader_files(struct boot_chain *chain, unsigned partition, const char *directory)
{
    struct volume *volume;
    AUTO(strings_free) struct strings names = {0};
    if (!TRY(volumes_get(chain->details->volumes, partition, &volume)) ||
        !TRY(volume_list(volume, *directory ? directory : "/", &names)))
        return 0;
    for (size_t i = 0; i < COUNT_OF(loader_files); i++) {
        struct chain_file model = {
            .format = loader_files[i].format, .partition = partition, .dormant = loader_files[i].dormant};
        TRY(add_matches(chain, volume, model, directory, &names, loader_files[i].pattern));
    }
    return 0;
}

struct boot_entry *chain_add_entry(struct boot_chain *chain, unsigned partition)
{
    struct boot_entry *entry = LIST_APPEND(&chain->details->entries);
    entry->partition = partition;
    return entry;
}

static bool is_live_loader(const struct chain_file *file, enum format format)
{
    return file->purpose == PURPOSE_LOADER && !file->dormant && file->format == format;
}

/* U-Boot takes extlinux.conf before a script. Only Hardkernel's reads boot.ini, and takes that first. */
static void apply_precedence(struct boot_chain *chain)
{
    bool menu_names_root = false;
    FOR_EACH (file, &chain->details->files) {
        file->dormant |= file->purpose == PURPOSE_LOADER && file->partition != chain->boot;
        menu_names_root |= is_live_loader(file, FORMAT_EXTLINUX) && file_root(file);
    }
    bool firmware_loads_kernel = chain->details->entries.count > 0;
    FOR_EACH (file, &chain->details->files) {
        bool yields = file->format == FORMAT_CMDLINE
                          ? !firmware_loads_kernel
                          : file->format != FORMAT_EXTLINUX && file->format != FORMAT_CONFIG_TXT &&
                                !strcasestr(file->path, "/boot.ini");
        file->dormant |= file->purpose == PURPOSE_LOADER && menu_names_root && yields;
    }
}

/* A script sets defaults and then imports the environment file over them. */
static void apply_environment(const struct chain_file *env, struct chain_file *script)
{
    FOR_EACH (mention, &script->mentions) {
        AUTO_FREE char *name = span_copy(&script->text, mention->name);
        AUTO_FREE char *value = env_get(FORMAT_ENV, &env->text, name);
        mention->dormant |= value != NULL;
    }
}

static bool uses_variable(const struct chain_file *file, const char *name)
{
    AUTO_FREE char *braced = xformat("${%s}", name);
    AUTO_FREE char *bare = xformat("$%s", name);
    return strstr(text_string(&file->text), braced) || strstr(text_string(&file->text), bare);
}

/* Where a script makes root= from a variable, another that nothing reads names no root. */
static void excuse_unused_variables(const struct boot_chain *chain, struct chain_file *file)
{
    FOR_EACH (mention, &file->mentions) {
        AUTO_FREE char *name = span_copy(&file->text, mention->name);
        bool is_spelled_out = false, is_used = streq(name, "bootargs");
        FOR_EACH (other, &chain->details->files)
            if (other->purpose == PURPOSE_LOADER && other->partition == file->partition) {
                is_spelled_out |= other->format == FORMAT_SCRIPT && !other->dormant &&
                                  strstr(text_string(&other->text), "bootargs") &&
                                  (strstr(text_string(&other->text), "root=$") ||
                                   strstr(text_string(&other->text), "UUID=$"));
                is_used |= uses_variable(other, name);
            }
        mention->dormant |= mention->role == ROLE_ROOT && is_spelled_out && !is_used;
    }
}

void chain_apply_environments(struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && (file->format == FORMAT_SCRIPT || file->format == FORMAT_ENV))
            excuse_unused_variables(chain, file);
    FOR_EACH (env, &chain->details->files)
        FOR_EACH (script, &chain->details->files)
            if (env->format == FORMAT_ENV && !ends_with(env->path, ".default") &&
                script->format == FORMAT_SCRIPT && script->partition == env->partition)
                apply_environment(env, script);
}

/* Relative names start at `directory`. Loaders also try an absolute one under /boot. */
static int find_named(struct volume *volume, const char *directory, const char *name, char **found)
{
    AUTO(strings_free) struct strings candidates = {0};
    strings_format(&candidates, "%s/%s", *name == '/' ? "" : directory, name + (*name == '/'));
    strings_format(&candidates, "%s/../%s", directory, name + (*name == '/'));
    FOR_EACH (candidate, &candidates)
        if (TRY(volume_kind(volume, *candidate)) == FILE_REGULAR)
            return volume_resolve(volume, *candidate, found) < 0 ? ERROR_FAILED : 1;
    return 0;
}

/* A root-only drive's menu is written for the card, which has /boot at its top. */
static int find_in_menu(const struct boot_chain *chain, struct volume *volume, const struct chain_file *file,
                        const char *name, char **found)
{
    const struct chain_details *details = chain->details;
    AUTO_FREE char *directory = path_parent(file->path);
    AUTO_FREE char *inside = xformat("%s%s", details->subvolume, name);
    if (TRY(find_named(volume, directory, name, found)))
        return 1;
    bool is_for_card = file->partition == chain->root && (details->boots_elsewhere || details->shape);
    return is_for_card && *name == '/' ? find_named(volume, directory, inside, found) : 0;
}

static int add_menu_entry(struct boot_chain *chain, struct volume *volume, const struct chain_file *file,
                          struct menu_entry named)
{
    if (!named.kernel.length)
        return 0;
    struct boot_entry *entry = chain_add_entry(chain, file->partition);
    AUTO_FREE char *kernel = span_copy(&file->text, named.kernel);
    AUTO_FREE char *initramfs = span_copy(&file->text, named.initramfs);
    kernel[strcspn(kernel, "#")] = '\0'; /* a FIT image's configuration */
    if (*initramfs && !TRY(find_in_menu(chain, volume, file, initramfs, &entry->initramfs)) &&
        !strpbrk(initramfs, "$,"))
        entry->missing = xstrdup(initramfs);
    if (!TRY(find_in_menu(chain, volume, file, kernel, &entry->kernel)) && !strchr(kernel, '$') &&
        !entry->missing)
        entry->missing = xstrdup(kernel);
    entry->lacks_initramfs = !*initramfs && !ends_with(kernel, ".itb");
    return 0;
}

static bool is_initramfs_name(const char *name)
{
    return strcasestr(name, "initrd") || strcasestr(name, "initramfs") || strcasestr(name, "ramdisk");
}

static char **slot_for(struct boot_entry *entry, const char *name)
{
    return is_initramfs_name(name)                                   ? &entry->initramfs
           : ends_with(name, "Image") || starts_with(name, "vmlinu") ? &entry->kernel
                                                                     : NULL;
}

/* A script may load ${INITRD}, which an environment file sets, over any default of its own. */
static int take_names_from(const struct chain_file *env, const struct chain_file *script,
                           struct volume *volume, struct boot_entry *entry)
{
    AUTO(assignments_free) struct assignments variables = {0};
    AUTO_FREE char *directory = path_parent(script->path);
    assignments_find(env->format, &env->text, &variables);
    FOR_EACH (variable, &variables) {
        AUTO_FREE char *name = span_copy(&env->text, variable->name);
        AUTO_FREE char *value = span_copy(&env->text, variable->value);
        char **slot = is_initramfs_name(name) ? &entry->initramfs : slot_for(entry, path_name(value));
        if (slot && !*slot && *value && !variable->dormant && uses_variable(script, name))
            TRY(find_named(volume, streq(directory, "/") ? "" : directory, value, slot));
    }
    return 0;
}

static int add_script_entry(struct boot_chain *chain, struct volume *volume, const struct chain_file *file)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO(strings_free) struct strings present = {0};
    AUTO_FREE char *directory = path_parent(file->path);
    script_file_names(&file->text, &names);
    TRY(volume_list(volume, directory, &present));
    struct boot_entry *entry = chain_add_entry(chain, file->partition);
    bool speaks_of_initramfs = strcasestr(text_string(&file->text), "initrd") != NULL;
    FOR_EACH (env, &chain->details->files)
        if (is_live_loader(env, FORMAT_ENV))
            TRY(take_names_from(env, file, volume, entry));
    speaks_of_initramfs |= entry->initramfs != NULL;
    FOR_EACH (name, &names) {
        char **slot = slot_for(entry, *name);
        speaks_of_initramfs |= slot == &entry->initramfs;
        if (slot && !*slot && strings_contain(&present, *name))
            TRY(find_named(volume, streq(directory, "/") ? "" : directory, *name, slot));
    }
    entry->lacks_initramfs = entry->kernel && !speaks_of_initramfs;
    return 0;
}

/* GRUB may be told to look on another partition, so a file that is not on this one need not be missing. */
static int add_grub_entry(struct boot_chain *chain, struct volume *volume, const struct chain_file *file)
{
    struct menu_entry named = grub_first_entry(&file->text);
    AUTO_FREE char *kernel = span_copy(&file->text, named.kernel);
    bool is_in_boot = starts_with(kernel, "/boot/") && starts_with(file->path, "/boot/");
    if (*kernel != '/' || (!is_in_boot && TRY(volume_kind(volume, kernel)) != FILE_REGULAR))
        return 0;
    return add_menu_entry(chain, volume, file, named);
}

int chain_settle_loaders(struct boot_chain *chain)
{
    struct chain_details *details = chain->details;
    apply_precedence(chain);
    chain_apply_environments(chain); /* again, for the files that were found on the root */

    struct volume *volume;
    if (!chain->boot || !TRY(volumes_get(details->volumes, chain->boot, &volume)) || details->entries.count)
        return 0;
    FOR_EACH (file, &details->files) {
        if (is_live_loader(file, FORMAT_EXTLINUX))
            TRY(add_menu_entry(chain, volume, file, extlinux_default_entry(&file->text)));
        else if (is_live_loader(file, FORMAT_BLS))
            TRY(add_menu_entry(chain, volume, file, bls_entry(&file->text)));
        else if (is_live_loader(file, FORMAT_GRUB))
            TRY(add_grub_entry(chain, volume, file));
        else if (is_live_loader(file, FORMAT_SCRIPT))
            TRY(add_script_entry(chain, volume, file));
    }
    return 0;
}
