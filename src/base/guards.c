#include "bootshift/base/guards.h"

#include "bootshift/base/error.h"
#include "bootshift/base/text.h"

#include <unistd.h>

const char *const guard_names[GUARD_COUNT] = {
    [GUARD_BROKEN_SOURCE] = "broken-source",
    [GUARD_FAILING_TARGET] = "failing-target",
    [GUARD_FIRMWARE_UPDATE] = "firmware-update",
    [GUARD_HALF_COPIED] = "half-copied",
    [GUARD_IN_PLACE] = "in-place",
    [GUARD_MASS_DELETION] = "mass-deletion",
    [GUARD_MISSING_INIT] = "missing-init",
    [GUARD_MISSING_MODULES] = "missing-modules",
    [GUARD_NEWER_TARGET] = "newer-target",
    [GUARD_NO_CARD] = "no-card",
    [GUARD_OTHER_BOARD] = "other-board",
    [GUARD_RETIRED_SOURCE] = "retired-source",
    [GUARD_ROOT_ONLY_SOURCE] = "root-only-source",
    [GUARD_SHARED_ID] = "shared-id",
    [GUARD_STILL_NEEDED] = "still-needed",
    [GUARD_UNCHECKED_TRIM] = "unchecked-trim",
    [GUARD_UNSEEN_LOADER] = "unseen-loader",
};

int guard(guard_set allowed, enum guard which, int status)
{
    if (status != ERROR_REFUSED)
        return status < 0 ? status : 0;
    if (allowed & GUARD_BIT(which))
        return 0;
    COPY_STRING(error_last()->guard, guard_names[which]);
    return status;
}

int require_root(const char *purpose)
{
    if (geteuid() == 0)
        return 0;
    return with_remedy(refuse("root is needed to %s", purpose), "Run the same command with sudo.");
}
