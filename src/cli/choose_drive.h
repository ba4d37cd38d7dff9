#pragma once

#include "cli/command.h"

/* Lists the drives that could be the target, and adds the one that the user picks to the operands. */
int choose_drive(struct invocation *call, const char *source);
