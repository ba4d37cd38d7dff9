/* Carrying out what the state machine decides. */
#pragma once

#include "bootshift/migration/pair.h"

/*
 * Decides, and takes the steps. A step that fails puts its disk out of reach and the rest is decided again,
 * so the result is in pair->decision, and the first error in pair->failure.
 */
void pair_run(struct pair *pair, enum event event);
/* Saves what has changed in the record apart from its state, wherever that can be done. */
void pair_save_details(struct pair *pair);
/* Fails unless that run reached its goal on the card, and on the drive too if the board is to start that. */
int pair_require_done(const struct pair *pair);
/* The run's first error, or else that sentence. */
int pair_fail(const struct pair *pair, const char *otherwise);
/* Appends a sentence for each step that pair_run() would take. */
void pair_describe(struct pair *pair, const struct decision *decision, struct strings *lines);
