/* Whether the partition that a disk's loader names holds a system that could start. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/bootcfg/details.h"

static bool has_usr_elsewhere(const struct boot_chain *chain)
{
    const struct chain_file *fstab = chain_fstab(chain);
    if (!fstab)
        return false;
    FOR_EACH (mention, &fstab->mentions) {
        AUTO_FREE char *mount_point = mention_mount_point(fstab, mention);
        if (streq(mount_point, "/usr") && !chain_resolve(chain, fstab, mention))
            return true;
    }
    return false;
}

bool chain_lacks_init(const struct boot_chain *chain)
{
    struct volume *root;
    if (volumes_get(chain->details->volumes, chain->root, &root) <= 0 || has_usr_elsewhere(chain))
        return false;
    /* What the kernel or an initramfs would try, and the stores of systems that build their root at boot. */
    for (const char *const *path = ARGV("/sbin/init", "/bin/init", "/init", "/bin/sh", "/lib/systemd/systemd",
                                        "/usr/lib/systemd/systemd", "/ostree", "/nix");
         *path; path++)
        if (system_has(chain, *path))
            return false;
    return true;
}

const char *chain_root_flaw(const struct boot_chain *chain)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    if (!root || chain_fstab(chain))
        return NULL;
    if (!*root->fs.type)
        return "holds no filesystem";
    /* Without an fstab, the root's subvolume is unknown. */
    return !streq(root->fs.type, "btrfs") && chain_lacks_init(chain) ? "holds no system" : NULL;
}

void chain_note_no_system(const struct boot_chain *chain, struct notes *notes)
{
    const char *flaw = chain_root_flaw(chain);
    if (flaw)
        note_set_remedy(note_add(notes, NOTE_WARNING, CHAIN_NO_SYSTEM,
                                 "The loader's root, partition %u, %s, so this disk does not boot.",
                                 chain->root, flaw),
                        "If it should hold one, run fsck on a copy of it.");
    else
        note_add(notes, NOTE_INFO, CHAIN_NO_SYSTEM,
                 "The disk holds no Linux system, so there is no boot chain to follow.");
}
