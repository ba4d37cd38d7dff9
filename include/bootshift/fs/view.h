/*
 * An overlay as a medium, on which loop devices, mounts and checkers work as on any other. A helper process
 * serves it through FUSE: were it a thread, a killed bootshift would wait for itself while it unmounts.
 */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/disk/overlay.h"

struct view {
    struct medium medium;
    struct helper server;
};

#define VIEW_CLOSED ((struct view){.medium = MEDIUM_CLOSED})

/* Refuses on a kernel without FUSE. */
int view_require(void);

int view_open(const struct overlay_options *options, struct view *out);
/* One that keeps up to 256 MiB of writes in memory, and never changes a byte of `base`. */
int view_open_throwaway(const struct medium *base, struct view *out);
/* The same, with zeros after the end of `base`, up to that size. */
int view_open_padded(const struct medium *base, uint64_t size, struct view *out);
/* Returns the failure of the overlay that lies behind an I/O error in the view, or 0 if there was none. */
int view_check(const struct view *view);
/* overlay_seal(), once nothing is mounted on the view. It serves no more after that. */
int view_seal(const struct view *view, int64_t instant, struct redo_link *out);
void view_close(struct view *view);
