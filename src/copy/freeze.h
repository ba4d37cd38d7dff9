/* A freeze that always ends: a separate process both freezes and thaws, whatever becomes of this one. */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/base/memory.h"
#include "bootshift/copy/tracker.h"

/* The longest that writers are held who would otherwise fail the copy: below the 3 min of systemd's
 * watchdogs. */
#define OUTRUN_FREEZE_SECONDS 75.0

struct freezer {
    struct helper helper;
    const char *directory;
    double longest_seconds; /* of all its freezes, each from the call to the thaw */
    double limit_seconds;   /* that the board's watchdog sets to each; INFINITY without one */
    double rested_at;       /* when the next may begin */
};

int freezer_start(const char *directory, struct freezer *out);
void freezer_stop(struct freezer *freezer);

/*
 * Calls `work` with the filesystem frozen and all output muted. Returns what it returned, or 0 if the
 * deadline, or the freezer's limit, thawed the filesystem under it or left no time to begin.
 */
int freezer_hold(struct freezer *freezer, double deadline_seconds, int (*work)(void *context), void *context);

/* Whether work that is expected to take this long leaves a margin to the freezer's limit. */
bool freezer_fits(const struct freezer *freezer, double seconds);

/* A tracker's first audit, under a freeze if the disk never pauses. Returns 0 if even that does not help. */
int copy_set_baseline(struct tracker *tracker, struct freezer *freezer);
