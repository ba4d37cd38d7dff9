/* The trial by a script in the initramfs, which starts the card's root if the drive's fails. */
#include "bootshift/system/fallback.h"
#include "migration/trial/trial.h"

void fallback_edits(const struct pair *pair, const struct boot_chain *chain, bool is_on_card,
                    struct edits *edits)
{
    AUTO_FREE struct table *roots = xalloc(2 * sizeof(*roots));
    recorded_table(&pair->facts.record.disks[SIDE_CARD], &roots[0]);
    recorded_table(&pair->facts.record.disks[SIDE_DRIVE], &roots[1]);
    const struct fallback fallback = {.card_root = roots[0].items,
                                      .drive_root = roots[1].items,
                                      .kernel_may_age = is_on_card,
                                      .mapping = &pair->facts.record.mapping};
    if (chain_can_fall_back(chain))
        chain_add_fallback(chain, &fallback, edits);
}

static int drive_edits(struct pair *pair, struct edits *edits)
{
    fallback_edits(pair, &pair->facts.disks[SIDE_DRIVE].chain, false, edits);
    return 0;
}

const struct trial_kind trial_initramfs = {
    .promise = "The first boot is a trial: if the new root does not come up, the initramfs returns to the "
               "card by itself.",
    .drive_edits = drive_edits,
};
