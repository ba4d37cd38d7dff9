/* A copy for a second board: its own name, machine ID and SSH host keys. */
#pragma once

#include "bootshift/system/chain.h"

bool hostname_is_valid(const char *name);
/* With `only_foresee`, the edits are for showing, and no key is made. Notes what stays shared. */
int second_board_edits(const struct boot_chain *chain, const char *hostname, bool only_foresee,
                       struct edits *edits, struct notes *notes);
