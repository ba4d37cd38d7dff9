/* What a drive needs while its loader and kernel stay on the card. */
#include "bootshift/base/disk_names.h"
#include "bootshift/base/embedded.h"
#include "bootshift/base/error.h"
#include "bootshift/system/shared_boot.h"
#include "system/details.h"

#include <string.h>

#define CARD_MOUNT_POINT "/media/mmcboot"
#define MIRROR_PROGRAM "/usr/local/lib/bootshift/mirror-boot"

static const struct {
    const char *path, *data, *link;
} mirror_files[] = {
    {MIRROR_PROGRAM, "mirror-boot.sh", NULL},
    {"/etc/kernel/postinst.d/zzz-bootshift", NULL, MIRROR_PROGRAM},
    {"/etc/kernel/postrm.d/zzz-bootshift", NULL, MIRROR_PROGRAM},
    {"/etc/initramfs/post-update.d/zzz-bootshift", NULL, MIRROR_PROGRAM},
    {"/etc/systemd/system/bootshift-mirror.service", "bootshift-mirror.service", NULL},
    {"/etc/systemd/system/multi-user.target.wants/bootshift-mirror.service", NULL,
     "../bootshift-mirror.service"},
};

/*
 * u-boot-update writes paths without "/boot" once that is another filesystem, and the card would no longer
 * find its kernel. So /boot stays on the drive, and hooks copy it to the card.
 */
static int mirror_boot(const struct boot_chain *chain, struct edits *edits)
{
    for (size_t i = 0; i < COUNT_OF(mirror_files); i++) {
        const char *data = mirror_files[i].data;
        TRY(system_edit(chain, data ? EDIT_WRITE : EDIT_MAKE_LINK, mirror_files[i].path,
                        data ? data_file(data) : mirror_files[i].link,
                        reword_boot("copy new kernels to the card"), edits));
    }
    return 0;
}

bool chain_would_keep_own_boot(const struct boot_chain *card)
{
    return card->boot == card->root && system_has(card, "/usr/sbin/u-boot-update") &&
           chain_find_file(card, "/extlinux/extlinux.conf");
}

/* `fstab` is the drive's text, and may grow. */
static int mount_card(const struct boot_chain *drive, const struct boot_chain *card, const char *subvolume,
                      struct text *fstab, struct edits *edits)
{
    const struct partition *boot = table_find(card->details->table, card->boot);
    if (!boot || drive->details->boots_elsewhere)
        return 0;
    AUTO_FREE char *name = reference_to(boot);
    AUTO_FREE char *mark = xformat("# The loader and the kernel are on another disk:\n%s\n", name);
    TRY(system_edit(drive, EDIT_WRITE, ROOT_ONLY_PATH, mark,
                    reword_boot("note that the kernel stays on the card"), edits));
    if (card->boot != card->root)
        return 0;
    AUTO_FREE char *mount = xformat("%s " CARD_MOUNT_POINT " %s defaults,noatime%s%s 0 2", name,
                                    boot->fs.type, *subvolume ? ",subvol=" : "", subvolume);
    if (!strstr(text_string(fstab), mount))
        text_add_line(fstab, mount);
    TRY(system_edit(drive, EDIT_MAKE_DIRECTORY, CARD_MOUNT_POINT, NULL, reword_boot("mount the card here"),
                    edits));
    if (chain_would_keep_own_boot(card))
        return mirror_boot(drive, edits);
    if (!strstr(text_string(fstab), CARD_MOUNT_POINT "/boot "))
        text_add_line(fstab, CARD_MOUNT_POINT "/boot /boot none bind 0 0");
    return 0;
}

int upkeep_root_only(const struct boot_chain *chain, const struct retarget *to, struct text *fstab,
                     struct edits *edits)
{
    return mount_card(chain, chain, source_root_subvolume(chain, to), fstab, edits);
}

bool chain_keeps_own_boot(const struct boot_chain *drive)
{
    return !drive->kernel_is_elsewhere || system_has(drive, MIRROR_PROGRAM);
}

/* fstab's text, with the mount of the boot files turned from a partition of `from` to `to`, which may be
 * NULL. */
static void move_mounts(const struct chain_file *fstab, const struct table *from, const struct partition *to,
                        unsigned only, struct text *out)
{
    size_t done = 0;
    FOR_EACH (mention, &fstab->mentions) {
        struct reference reference = reference_parse(&fstab->text, mention);
        unsigned number;
        if (mention->role == ROLE_MOUNT && to && reference_match(&reference, from, &number) &&
            (only ? number == only : mention_mounts_boot(fstab, mention)))
            reference_rewrite(&fstab->text, mention, reference_best_form(to), to, &done, out);
    }
    text_add(out, text_string(&fstab->text) + done, fstab->text.size - done);
}

static const struct partition *separate_boot(const struct boot_chain *chain)
{
    return chain->boot == chain->root ? NULL : table_find(chain->details->table, chain->boot);
}

int chain_enter_root_only(const struct boot_chain *drive, const struct boot_chain *card, struct edits *edits)
{
    const struct chain_file *fstab = chain_fstab(drive);
    AUTO(text_free) struct text text = {0};
    AUTO(edits_free) struct edits equipment = {0};
    if (!fstab || !card->boot)
        return with_remedy(
            refuse(reword_boot("the drive has no /etc/fstab in which to mount the card's boot files")),
            "Write one that mounts / and the boot partition.");
    move_mounts(fstab, drive->details->table, separate_boot(card), separate_boot(drive) ? drive->boot : 0,
                &text);
    TRY(mount_card(drive, card, card->details->subvolume, &text, &equipment));
    TRY(file_edit(fstab, &text, reword_boot("mount the card's boot files"), edits));
    /* The mark, which comes first there, goes last: it says that all of this is done. */
    for (size_t i = 1; i <= equipment.count; i++)
        *LIST_APPEND(edits) = equipment.items[i % equipment.count];
    equipment.count = 0;
    return 0;
}

static bool remove_card_mount(struct text *fstab)
{
    struct span line;
    for (size_t position = 0; next_line(fstab, &position, &line);) {
        struct fstab_entry entry = fstab_entry_at(fstab, line.start);
        if (span_is(fstab, entry.mount_point, CARD_MOUNT_POINT) ||
            span_is(fstab, entry.source, CARD_MOUNT_POINT "/boot")) {
            text_remove_line(fstab, line);
            return true;
        }
    }
    return false;
}

int chain_leave_root_only(const struct boot_chain *drive, const struct table *card, struct edits *edits)
{
    const char *why = reword_boot("boot without the card");
    const struct chain_file *fstab = chain_fstab(drive);
    AUTO(text_free) struct text text = {0};
    if (fstab) {
        move_mounts(fstab, card, card == drive->details->table ? NULL : separate_boot(drive), 0, &text);
        while (remove_card_mount(&text))
            continue;
        TRY(file_edit(fstab, &text, why, edits));
    }
    for (size_t i = system_has(drive, MIRROR_PROGRAM) ? COUNT_OF(mirror_files) : 0; i--;)
        TRY(system_edit(drive, EDIT_REMOVE, mirror_files[i].path, NULL, why, edits));
    return system_edit(drive, EDIT_REMOVE, ROOT_ONLY_PATH, NULL, why, edits);
}
