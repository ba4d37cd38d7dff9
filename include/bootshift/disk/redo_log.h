/*
 * Blocks that wait in slots to be put in their places on a disk, and the index that lists them. Replaying
 * them needs no knowledge of what they hold, and can be repeated after any interruption.
 */
#pragma once

#include "bootshift/disk/medium.h"

#define REDO_BLOCK 4096U
#define REDO_ENTRIES_A_BLOCK 169

/* Where a block of the index lies, and its hash. */
struct redo_link {
    uint64_t slot, hash;
};

/* Places and slots count in blocks. */
struct redo_entry {
    uint64_t place, slot, hash;
};

struct redo_head {
    uint64_t disk_size;
    int64_t instant; /* of the data, in nanoseconds since 1970 */
    uint64_t entry_count;
    struct redo_link first;
    uint8_t first_sector[512]; /* the one at the disk's mark_place */
};

uint64_t redo_hash(const void *block);
/* The index is a head and a chain of blocks of entries, each of which vouches for the next. */
void redo_format_head(const struct redo_head *head, void *block);
void redo_format_entries(const struct redo_entry *entries, size_t count, struct redo_link next, void *block);

struct redo_log {
    const struct medium *store; /* the disk itself, or a file */
    struct redo_head head;
};

/* Reads the index and every slot. Faults if any is not as it was written. */
int redo_open(const struct medium *store, struct redo_link head, struct redo_log *out);
/* Makes sure that the filesystem under an image has room for the replay. Changes none of its bytes. */
int redo_reserve(const struct redo_log *log, const struct medium *image);
/* Writes all but the first sector, flushes and reads back. It lengthens an image that is too short. */
int redo_replay(const struct redo_log *log, struct medium *disk);
