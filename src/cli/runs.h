/* Showing benchmark runs: what `bench` and `report` share. */
#pragma once

#include "bootshift/bench/result.h"
#include "cli/command.h"

/* Checks --format and --html, so that a mistake does not cost a whole run. */
int runs_check_options(const struct invocation *call);
/* Refuses an option's file if it could not be written later, or is one of the operands. */
int runs_check_output(const struct invocation *call, const char *option);
/* Interprets the runs and shows them, as --format, --html and --json ask. */
int runs_show(struct invocation *call, struct bench_runs *runs);
