/*
 * A disk as it would be after some writes, while all that it held stays as it is. A write to a free block
 * goes straight through. Any other goes to a slot: in a file, or else in the disk's own free blocks, from
 * which it is moved on when they are wanted.
 */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/disk/redo_log.h"

/* Each GiB of slots takes up to 12 MiB of memory. */
#define OVERLAY_LIMIT (UINT64_C(16) << 30)

struct overlay_options {
    const struct medium *base;
    const struct medium *store; /* for the slots; NULL to use the base's free blocks */
    uint64_t size;              /* past the base's end it starts as zeros */
    uint64_t limit;             /* of the slots' bytes; at most OVERLAY_LIMIT */
    struct extents *free;       /* may be NULL */
    struct extents *dropped;    /* writes there are forgotten; may be NULL */
};

struct overlay;

/* The media must outlive it. */
struct overlay *overlay_new(const struct overlay_options *options);
void overlay_free(struct overlay **overlay);

/* At any alignment. Each returns ERROR_REFUSED if there is no room for another block. */
int overlay_read(struct overlay *overlay, void *data, size_t size, uint64_t offset);
int overlay_write(struct overlay *overlay, const void *data, size_t size, uint64_t offset);
/* Whether a failure has lost a write, so that it must be used no more. One that only read has not. */
bool overlay_is_broken(const struct overlay *overlay);
/* Adds the index that makes a redo log of the slots, and flushes. Nothing may be read or written later. */
int overlay_seal(struct overlay *overlay, int64_t instant, struct redo_link *out);
