/* What a benchmark's figures mean, beside the board's published ones and the link's ceiling. */
#pragma once

#include "bootshift/bench/result.h"
#include "bootshift/board/profile.h"

/* Sets the run's findings, as sentences. `profile` is NULL where the run's board is not known here. */
void interpret_run(const struct profile *profile, struct bench_run *run);
/* Each with the profile of the board that it was measured on. */
int interpret_runs(struct bench_runs *runs);
