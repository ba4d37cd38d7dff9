/* The refusals that --allow can override, each by its own name. */
#pragma once

#include <stdbool.h>

enum guard {
    GUARD_FIRMWARE_UPDATE,
    GUARD_MISSING_INIT,
    GUARD_MISSING_MODULES,
    GUARD_NEWER_TARGET,
    GUARD_NO_CARD,
    GUARD_ROOT_ONLY_SOURCE,
    GUARD_SHARED_ID,
    GUARD_STILL_NEEDED,
    GUARD_UNCHECKED_TRIM,
    GUARD_UNSEEN_LOADER,
    GUARD_BROKEN_SOURCE,
    GUARD_FAILING_TARGET,
    GUARD_HALF_COPIED,
    GUARD_IN_PLACE,
    GUARD_MASS_DELETION,
    GUARD_OTHER_BOARD,
    GUARD_RETIRED_SOURCE,
    GUARD_COUNT,
};

typedef unsigned guard_set;
#define GUARD_BIT(which) (1u << (which))

extern const char *const guard_names[GUARD_COUNT];
/* Passes a refusal on, naming its override, unless that is allowed. Other failures are never overridden. */
int guard(guard_set allowed, enum guard which, int status);
int require_root(const char *purpose);
