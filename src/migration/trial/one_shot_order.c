/* The trial by a boot order that holds for one reboot. */
#include "bootshift/system/fallback.h"
#include "migration/trial/trial.h"

static int drive_edits(struct pair *pair, struct edits *edits)
{
    TRY(trial_initramfs.drive_edits(pair, edits));
    return chain_limit_wait(&pair->facts.disks[SIDE_DRIVE].chain, edits);
}

const struct trial_kind trial_one_shot_order = {
    .promise =
        "The next boot is a trial, by the firmware's one-shot boot order: if the new root does not come up, "
        "the board returns to the card by itself.",
    .one_shot = ONE_SHOT_ORDER,
    .drive_edits = drive_edits,
};
