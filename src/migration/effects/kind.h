/* What each effect of a migration provides. Both directions are safe to repeat, and after a crash. */
#pragma once

#include "bootshift/migration/pair.h"

struct effect_kind {
    const char *name;
    bool edits_boot_files; /* so that its disk's chain has to be read again */
    /* Reads only. Called only while its own disk can be read. */
    enum presence (*check)(struct pair *pair);
    int (*apply)(struct pair *pair);
    int (*revert)(struct pair *pair); /* NULL for one that is never taken back */
    /* Appends the plan's sentences. May be NULL. */
    void (*describe)(struct pair *pair, bool applies, struct strings *lines);
};

extern const struct effect_kind effect_card_modules, effect_drive_modules, effect_card_units,
    effect_drive_units, effect_shared_boot, effect_trial_gate, effect_behind_gate, effect_hidden_for_now,
    effect_hidden, effect_card_kernel, effect_card_fallback, effect_redirect, effect_order,
    effect_card_trial_files, effect_drive_trial_files, effect_one_shot;

/* Takes an early switch off the card's command line, so that no later edit of that remembers it. */
int disarm_card(struct pair *pair);
