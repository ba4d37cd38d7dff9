/* Follows every write that completes on a mounted device, through a private instance of the kernel's tracer.
 */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/probe/place.h"

struct tracker;

/* Whether this kernel traces that device's writes, and counts them too, which is the proof. */
bool tracker_available(const struct user *mount);

int tracker_start(const struct user *mount, struct tracker **out);
int tracker_stop(struct tracker **tracker);
void tracker_release(struct tracker **tracker); /* for AUTO() */

/* Adds what has changed since the last call, in bytes of the mounted device: all of it, and the part that got
 * data. */
void tracker_take(struct tracker *tracker, struct extents *changed, struct extents *written);

/* Whether the device has since been resized, or given another card. Every audit then fails. */
bool tracker_is_outdated(const struct tracker *tracker);

enum {
    AUDIT_COMPLETE, /* nothing was lost since the last audit */
    AUDIT_LOST,     /* also the answer of the first audit, which sets the baseline */
    AUDIT_BUSY,     /* the disk did not pause for long enough to tell */
};

/* Compares the trace with the disk's own counters. */
int tracker_audit(struct tracker *tracker, double patience_seconds);

struct traced_request {
    bool is_read, has_data;
    uint64_t sector, sectors;
};

/* One line of trace_pipe. False if it is not a completed request. */
bool trace_parse_line(const char *line, struct traced_request *out);
