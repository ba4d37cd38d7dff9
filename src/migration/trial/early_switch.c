/* The trial without an initramfs: the card's root starts, and its first program hands over to the drive's. */
#include "bootshift/system/fallback.h"
#include "migration/trial/trial.h"

static int arming_edits(struct pair *pair, struct edits *edits)
{
    AUTO_FREE struct table *roots = xalloc(2 * sizeof(*roots));
    recorded_table(&pair->facts.record.disks[SIDE_CARD], &roots[0]);
    recorded_table(&pair->facts.record.disks[SIDE_DRIVE], &roots[1]);
    return chain_add_early_switch(
        &pair->facts.disks[SIDE_CARD].chain,
        &(struct fallback){roots[0].items, roots[1].items, true, &pair->facts.record.mapping}, edits);
}

const struct trial_kind trial_early_switch = {
    .promise =
        "The next boot is a trial: the card starts, and hands over to the new root. If that does not come "
        "up, the board returns to the card by itself.",
    .arming_edits = arming_edits,
};
