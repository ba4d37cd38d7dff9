/*
 * Moves bytes to a target and reads them back. The caller's thread keeps the source busy, while one thread
 * writes and another flushes and verifies behind it.
 */
#pragma once

#include "bootshift/fs/filesystem.h"

struct copy_totals {
    uint64_t expected; /* for the progress meter */
    uint64_t bytes_read;
    uint64_t bytes_written;
};

struct pump_options {
    const struct medium *target;
    bool compare; /* write only what differs from the target's present content */
    /* With --rescue: collects the target's ranges whose source could not be read. They are zeroed. */
    struct extents *unreadable;
    struct copy_totals *totals;
};

struct pump;

int pump_open(const struct pump_options *options, struct pump **out);
/* Drops whatever is not yet written. */
void pump_close(struct pump **pump);

/* `ranges` count from the start of `from`, and from `to` on the target. Returns once they are read. */
int pump_copy(struct pump *pump, const struct region *from, uint64_t to, struct extents *ranges);
/* As pump_copy(), and shows each piece to `watch` on its way, in any order. */
typedef void pump_watcher(void *context, const char *data, size_t size, uint64_t offset);
int pump_copy_watched(struct pump *pump, const struct region *from, uint64_t to, struct extents *ranges,
                      pump_watcher *watch, void *context);
int pump_put(struct pump *pump, const void *data, size_t size, uint64_t to);
/* These are written whenever the target would otherwise idle. */
void pump_zero(struct pump *pump, uint64_t to, struct extents *ranges);
/* Returns once everything is flushed and has been read back. No byte may be given twice between drains. */
int pump_drain(struct pump *pump);
