/* A freeze that always ends: a separate process both freezes and thaws, whatever becomes of this one. */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/base/memory.h"

struct freezer {
    struct helper helper;
    const char *directory;
    double longest_seconds; /* of all its freezes, each from the call to the thaw */
};

int freezer_start(const char *directory, struct freezer *out);
void freezer_stop(struct freezer *freezer);

/*
 * Calls `work` with the filesystem frozen and all output muted. Returns what it returned, or 0 if the
 * deadline thawed the filesystem under it.
 */
int freezer_hold(struct freezer *freezer, double deadline_seconds, int (*work)(void *context), void *context);
