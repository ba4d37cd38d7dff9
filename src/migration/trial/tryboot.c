/* The trial by a Raspberry Pi's tryboot: the card's kernel starts the drive's root once. */
#include "bootshift/system/fallback.h"
#include "migration/trial/trial.h"

static bool is_possible(struct pair *pair, unsigned one_shots)
{
    const struct boot_chain *loader = &pair_loader(pair)->chain;
    /* An initramfs that would wait at a shell for ever is better given the fallback. */
    return one_shots & ONE_SHOT_TRYBOOT && chain_can_tryboot(loader) &&
           (chain_resets_by_arguments(loader) || !chain_can_fall_back(loader));
}

static int card_edits(struct pair *pair, struct edits *edits)
{
    struct retarget to = pair_destination(pair, SIDE_DRIVE);
    return chain_add_tryboot(&pair_loader(pair)->chain, &to, edits, pair->notes);
}

const struct trial_kind trial_tryboot = {
    .promise =
        "The next boot is a trial, by the firmware's tryboot: if the new root does not come up, the board "
        "returns to the card by itself.",
    .one_shot = ONE_SHOT_TRYBOOT,
    .is_possible = is_possible,
    .card_edits = card_edits,
};
