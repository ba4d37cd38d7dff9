/* The trial by a Raspberry Pi's tryboot: the card's kernel starts the drive's root once. */
#include "bootshift/system/fallback.h"
#include "migration/trial/trial.h"

static int card_edits(struct pair *pair, struct edits *edits)
{
    struct retarget to = pair_destination(pair, pair_loader(pair), SIDE_DRIVE);
    return chain_add_tryboot(&pair_loader(pair)->chain, &to, edits, pair->request.notes);
}

const struct trial_kind trial_tryboot = {
    .promise =
        "The next boot is a trial, by the firmware's tryboot: if the new root does not come up, the board "
        "returns to the card by itself.",
    .one_shot = ONE_SHOT_TRYBOOT,
    .card_edits = card_edits,
};
