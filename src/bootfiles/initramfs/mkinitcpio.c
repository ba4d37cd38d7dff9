/* mkinitcpio: Arch Linux and Manjaro. Its init is a script that reads /config, or else systemd:
 * up to version 40 a copy of it, and then a link. */
#include "bootfiles/initramfs/flavours.h"

#include "bootshift/base/embedded.h"

#include <sys/stat.h>

static bool runs_its_own_init(const struct initramfs *initramfs)
{
    return starts_with(text_string(&initramfs->init), "#!") && initramfs_find(initramfs, "init_functions") &&
           initramfs_find_original(initramfs, "config");
}

static bool takes_hooks(const struct initramfs *initramfs)
{
    return initramfs_find(initramfs, "buildconfig") && init_can_be_wrapped(initramfs);
}

/* Its own init mounts /proc and /run anew, over whatever an earlier one left there. */
static void add_hook(const struct initramfs *initramfs, enum initramfs_hook hook, const char *name,
                     const char *script, struct text *archive)
{
    if (!runs_its_own_init(initramfs)) {
        wrap_init(initramfs, hook, name, script, archive);
        return;
    }
    AUTO_FREE char *config = xformat("%s\nEARLYHOOKS=\"$EARLYHOOKS bootshift\"\nHOOKS=\"$HOOKS bootshift\"\n",
                                     text_string(&initramfs_find_original(initramfs, "config")->text));
    archive_add_script(archive, "config", config);
    archive_add(archive, "hooks", S_IFDIR | 0755, "", 0);
    archive_add_script(archive, "hooks/bootshift", data_file("initramfs-mkinitcpio.sh"));
    add_generic_hook(hook, name, script, archive);
}

const struct initramfs_flavour flavour_mkinitcpio = {
    .name = "mkinitcpio",
    .takes_hooks = takes_hooks,
    .add_hook = add_hook,
    .module_list = "/etc/mkinitcpio.conf",
    .before_module = "MODULES+=(",
    .after_module = ")",
    .reset_arguments = NULL,
};
