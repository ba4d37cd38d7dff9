/* All of `bootshift clone`, for a command that builds on it. */
#pragma once

#include "bootshift/clone/clone.h"
#include "cli/command.h"

/* The request has its source and its target, and gets the rest from the options. */
int clone_ask_and_run(struct invocation *call, struct clone *clone);
