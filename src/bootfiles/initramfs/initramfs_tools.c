/* initramfs-tools: Debian and its relatives. Its init reads every file of conf/conf.d as shell. */
#include "bootfiles/initramfs/flavours.h"

#include "bootshift/base/embedded.h"

#include <sys/stat.h>

static bool takes_hooks(const struct initramfs *initramfs)
{
    return initramfs_find(initramfs, "scripts/functions") && initramfs_find(initramfs, "conf/initramfs.conf");
}

static void add_hook(const struct initramfs *initramfs, enum initramfs_hook hook, const char *name,
                     const char *script, struct text *archive)
{
    (void)initramfs;
    AUTO_FREE char *setting = xformat("conf/conf.d/bootshift-%s", name);
    archive_add(archive, "conf/conf.d", S_IFDIR | 0755, "", 0);
    if (hook == HOOK_DRIVERS) {
        archive_add_script(archive, setting, script);
        return;
    }
    AUTO_FREE char *path = xformat("bootshift/%s", name);
    AUTO_FREE char *whole = xformat("%s%s", data_file("initramfs-tools.sh"), script);
    AUTO_FREE char *order =
        xformat("mkdir -p /scripts/init-premount\necho '. /%s' >>/scripts/init-premount/ORDER\n", path);
    archive_add_script(archive, path, whole);
    archive_add_script(archive, setting, order);
}

const struct initramfs_flavour flavour_initramfs_tools = {
    .name = "initramfs-tools",
    .takes_hooks = takes_hooks,
    .add_hook = add_hook,
    .module_list = "/etc/initramfs-tools/modules",
    .before_module = "",
    .after_module = "",
    .reset_arguments = "",
    .crypttab = "cryptroot/crypttab",
    .unlocker = "scripts/local-top/cryptroot",
    .unlocker_remedy = "sudo apt install cryptsetup-initramfs && sudo update-initramfs -u -k all",
};
