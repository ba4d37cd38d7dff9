/* The effects of a migration, by the state machine's names for them. */
#pragma once

#include "migration/effects/kind.h"

const struct effect_kind *effect_kind(enum effect effect);
/* Sets the world's effects, and what it has on the firmware. */
void effects_observe(struct pair *pair);
