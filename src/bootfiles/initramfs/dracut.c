/* dracut: Fedora, and Ubuntu since 25.10. systemd has chosen the root before any of dracut's own hooks runs.
 */
#include "bootfiles/initramfs/flavours.h"

static bool takes_hooks(const struct initramfs *initramfs)
{
    return (initramfs_find(initramfs, "usr/lib/dracut-lib.sh") ||
            initramfs_find(initramfs, "lib/dracut-lib.sh")) &&
           init_can_be_wrapped(initramfs);
}

const struct initramfs_flavour flavour_dracut = {
    .name = "dracut",
    .takes_hooks = takes_hooks,
    .add_hook = wrap_init,
    .module_list = "/etc/dracut.conf.d/bootshift.conf",
    .before_module = "add_drivers+=\" ",
    .after_module = " \"",
    .reset_arguments = "rd.shell=0 rd.emergency=reboot rd.timeout=90",
    .crypttab = "etc/crypttab",
    .unlocker = "usr/lib/systemd/system-generators/systemd-cryptsetup-generator",
    /* A host-only image of a system that is not encrypted leaves that module out. */
    .unlocker_remedy =
        "sudo apt install cryptsetup systemd-cryptsetup && echo 'add_dracutmodules+=\" "
        "systemd-cryptsetup \"' | sudo tee /etc/dracut.conf.d/crypt.conf && sudo dracut --force",
    .unlocks_with_systemd = true,
};
