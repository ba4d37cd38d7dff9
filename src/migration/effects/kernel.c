/* Where the card's kernel starts the drive, the drive's upgrades have to reach the card. */
#include "bootshift/base/progress.h"
#include "bootshift/system/shared_boot.h"
#include "migration/effects/kind.h"

static enum presence check_shared_boot(struct pair *pair)
{
    if (!pair->facts.record.state.strategy.root_only || !pair_loader(pair)->chain.has_system)
        return PRESENCE_MOOT;
    return system_has(&pair->facts.disks[SIDE_DRIVE].chain, ROOT_ONLY_PATH) ? PRESENCE_PRESENT
                                                                            : PRESENCE_ABSENT;
}

static int share_boot(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    AUTO(edits_free) struct edits edits = {0};
    TRY(chain_enter_root_only(&drive->chain, &pair_loader(pair)->chain, &edits));
    return edits_apply(&edits, drive->volumes);
}

static void describe_shared_boot(struct pair *pair, bool applies, struct strings *lines)
{
    if (applies && pair->facts.record.is_adoption)
        strings_add(
            lines, reword_boot(
                       "bootshift will edit the drive's fstab, so that its kernel upgrades reach the card."));
}

const struct effect_kind effect_shared_boot = {
    "the card's boot files on the drive", true, check_shared_boot, share_boot, NULL, describe_shared_boot};

static enum presence check_kernel(struct pair *pair)
{
    const struct boot_chain *drive = &pair->facts.disks[SIDE_DRIVE].chain;
    if (!pair->facts.record.state.strategy.card_starts_drive || !drive->has_system ||
        !chain_keeps_own_boot(drive))
        return PRESENCE_MOOT;
    return boot_files_match(drive, &pair_loader(pair)->chain) ? PRESENCE_PRESENT : PRESENCE_ABSENT;
}

static int mirror_kernel(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE], *loader = pair_loader(pair);
    AUTO(edits_free) struct edits edits = {0};
    if (check_kernel(pair) != PRESENCE_ABSENT)
        return 0;
    progress_step(reword_boot("Copying the drive's kernel to the card"));
    TRY(boot_files_mirror(&drive->chain, &loader->chain, &edits));
    TRY(pair_mark_loader(pair));
    return edits_apply(&edits, loader->volumes);
}

const struct effect_kind effect_card_kernel = {"the card's kernel", true, check_kernel,
                                               mirror_kernel,       NULL, NULL};
