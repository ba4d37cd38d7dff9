/* Where a command's keys come from: --key-file, or the terminal. */
#pragma once

#include "cli/command.h"

/* Does nothing more than name the state directory, for a command without KEY_FILE_OPTION. */
int passphrase_set_up(const struct invocation *call);
/* For options that were remembered, and so come later. */
int passphrase_offer_files(const struct invocation *call);
/* Whether the user types on this machine's own keyboard or serial port. */
bool user_is_at_console(void);
