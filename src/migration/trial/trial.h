/* What a kind of trial provides. One file a kind. */
#pragma once

#include "bootshift/migration/pair.h"

/* Appends edits, and writes nothing. */
typedef int trial_edits(struct pair *pair, struct edits *edits);

struct trial_kind {
    const char *promise;    /* for the plan: how the board gets back */
    enum one_shot one_shot; /* what the firmware is asked for; 0 for nothing */
    /* What only the trial needs. Either may be NULL. */
    trial_edits *card_edits, *drive_edits;
    /* For a one-shot boot that the card's files make, and not the firmware. */
    trial_edits *arming_edits;
};

extern const struct trial_kind trial_none, trial_initramfs, trial_tryboot, trial_one_shot_order,
    trial_early_switch;

/* Makes that chain's initramfs, if it can, start the card's root where the drive's cannot be started. */
void fallback_edits(const struct pair *pair, const struct boot_chain *chain, bool is_on_card,
                    struct edits *edits);
