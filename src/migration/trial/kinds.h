/* The kinds of trial, and the choice between them. */
#pragma once

#include "migration/trial/trial.h"

const struct trial_kind *trial_kind(enum trial trial);
/* The best that is possible. */
enum trial trial_choose(struct pair *pair, unsigned one_shots);
