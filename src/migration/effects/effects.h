/* The effects of a migration, by the state machine's names for them. */
#pragma once

#include "migration/effects/kind.h"

const struct effect_kind *effect_kind(enum effect effect);
/* Sets the world's effects, and what it has on the firmware. */
void effects_observe(struct pair *pair);
/*
 * No step reaches a drive that is locked, yet a firmware that prefers it would leave the board waiting for
 * its passphrase. Its boot files are not encrypted, so they can be hidden all the same.
 */
bool locked_drive_needs_hiding(const struct world *world, const struct state *state);
int locked_drive_hide(struct pair *pair);
