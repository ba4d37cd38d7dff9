/* Systems that find their partitions in ways of their own, and not through fstab. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

#include <string.h>

#define SCRIPT_LIMIT 500

bool chain_root_is_a_device_name(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && !file->dormant && file_root(file))
            return reference_parse(&file->text, file_root(file)).form == FORM_DEVICE;
    return false;
}

static bool needs_device_name(const struct boot_chain *chain, const char *path)
{
    AUTO(text_free) struct text script = {0};
    return system_read(chain, path, BOOT_FILE_LIMIT, &script) > 0 &&
           starts_with(text_string(&script), "#!") && strstr(script.data, "/proc/cmdline") &&
           strstr(script.data, "root=") && !strstr(script.data, "UUID") && !strstr(script.data, "findfs");
}

char *chain_find_root_reader(const struct boot_chain *chain)
{
    for (const char *const *directory = ARGV("/etc/init.d", "/etc/rc.d", "/etc/rc.d/init.d"); *directory;
         directory++) {
        AUTO(strings_free) struct strings names = {0};
        system_list(chain, *directory, &names);
        for (size_t i = 0; i < names.count && i < SCRIPT_LIMIT; i++) {
            AUTO_FREE char *path = xformat("%s/%s", *directory, names.items[i]);
            if (needs_device_name(chain, path))
                return xstrdup(path);
        }
    }
    return NULL;
}

bool chain_mounts_by_scripts(const struct boot_chain *chain)
{
    const struct chain_file *fstab = chain_fstab(chain);
    if (!chain->has_system || chain->root_flaw || chain->kernel_is_elsewhere || system_has_systemd(chain))
        return false;
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++)
        if (chain_resolve(chain, fstab, &fstab->mentions.items[i]))
            return false;
    return true;
}

const char *chain_upper_layer(const struct boot_chain *chain, unsigned *number)
{
    FOR_EACH (partition, chain->details->table) {
        struct volume *volume;
        if (!chain->has_system || partition->number == chain->root ||
            !filesystem_kind(partition->fs.type)->holds_tree ||
            volumes_get(chain->details->volumes, partition->number, &volume) <= 0 ||
            volume_kind(volume, "/work") != FILE_DIRECTORY || volume_kind(volume, "/etc") != FILE_MISSING)
            continue;
        for (const char *const *top = ARGV("/root", "/upper"); *top; top++) {
            AUTO_FREE char *etc = xformat("%s/etc", *top);
            if (volume_kind(volume, etc) != FILE_DIRECTORY)
                continue;
            *number = partition->number;
            return streq(*top, "/root") ? "/root" : "/upper";
        }
    }
    return NULL;
}
