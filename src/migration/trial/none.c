/* No trial: nothing brings the board back by itself. */
#include "migration/trial/trial.h"

const struct trial_kind trial_none = {0};
