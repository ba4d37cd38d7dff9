/* The options that every command takes. The command line reads them, and passes them down. */
#pragma once

#include "bootshift/base/guards.h"

#define DEFAULT_STATE_DIR "/var/lib/bootshift"

struct settings {
    bool dry_run;
    const char *board;     /* --board; NULL to detect */
    const char *state_dir; /* never NULL */
    guard_set allowed;     /* --allow */
};
