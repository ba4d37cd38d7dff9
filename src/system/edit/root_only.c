/* What a drive needs while its loader and kernel stay on the card. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "system/details.h"

#include <string.h>

#define CARD_MOUNT_POINT "/media/mmcboot"
#define MIRROR_PROGRAM "/usr/local/lib/bootshift/mirror-boot"

/*
 * u-boot-update writes paths without "/boot" once that is another filesystem, and the card would no longer
 * find its kernel. So /boot stays on the drive, and hooks copy it to the card.
 */
static int mirror_boot(const struct boot_chain *chain, struct edits *edits)
{
    const char *why = "copy new kernels to the card";
    TRY(system_edit(chain, EDIT_WRITE, MIRROR_PROGRAM, data_file("mirror-boot.sh"), why, edits));
    const char *const *hooks =
        ARGV("/etc/kernel/postinst.d/zzz-bootshift", "/etc/kernel/postrm.d/zzz-bootshift",
             "/etc/initramfs/post-update.d/zzz-bootshift");
    for (; *hooks; hooks++)
        TRY(system_edit(chain, EDIT_MAKE_LINK, *hooks, MIRROR_PROGRAM, why, edits));
    TRY(system_edit(chain, EDIT_WRITE, "/etc/systemd/system/bootshift-mirror.service",
                    data_file("bootshift-mirror.service"), why, edits));
    return system_edit(chain, EDIT_MAKE_LINK,
                       "/etc/systemd/system/multi-user.target.wants/bootshift-mirror.service",
                       "../bootshift-mirror.service", why, edits);
}

int upkeep_root_only(const struct boot_chain *chain, struct text *fstab, struct edits *edits)
{
    const struct partition *card = table_find(chain->details->table, chain->boot);
    if (!card || chain->details->boots_elsewhere)
        return 0;
    AUTO_FREE char *mark =
        xformat("# The loader and the kernel are on another disk:\nPARTUUID=%s\n", card->partuuid);
    TRY(system_edit(chain, EDIT_WRITE, ROOT_ONLY_PATH, mark, "note that the kernel stays on the card",
                    edits));
    if (chain->boot != chain->root)
        return 0;

    const char *subvolume = chain->details->subvolume;
    AUTO_FREE char *mount = xformat("PARTUUID=%s " CARD_MOUNT_POINT " %s defaults,noatime%s%s 0 2",
                                    card->partuuid, card->fs.type, *subvolume ? ",subvol=" : "", subvolume);
    text_add_line(fstab, mount);
    TRY(system_edit(chain, EDIT_MAKE_DIRECTORY, CARD_MOUNT_POINT, NULL, "mount the card here", edits));
    if (system_has(chain, "/usr/sbin/u-boot-update") && chain_find_file(chain, "/extlinux/extlinux.conf"))
        return mirror_boot(chain, edits);
    text_add_line(fstab, CARD_MOUNT_POINT "/boot /boot none bind 0 0");
    return 0;
}
