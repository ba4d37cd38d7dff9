/* The bytes that a wipe overwrites, and enough of their surroundings to know the disk again. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/disk/signatures.h"

struct saved_signature {
    struct signature where;
    struct text bytes;
    uint64_t surroundings; /* a hash of the 4 KiB block that holds it, with every saved signature zeroed */
};

struct wipe_backup {
    char model[80], serial[80], created[40];
    uint64_t size;
    uint32_t sector_size;
    struct fence own; /* the partitions that were wiped, if others were kept */
    struct saved_signature *items;
    size_t count;
};

int wipe_backup_take(const struct medium *medium, const struct signatures *signatures,
                     struct wipe_backup *out);
void wipe_backup_free(struct wipe_backup *backup);

/* Atomically, and read back. */
int wipe_backup_save(const struct wipe_backup *backup, const char *path);
/* Refuses a damaged file. */
int wipe_backup_load(const char *path, struct wipe_backup *out);

/*
 * Refuses unless this is that disk, with no signature but the saved ones, each either still there or zeroed.
 * `present` is what the disk has now. Returns how many of the saved ones are still there.
 */
int wipe_backup_match(const struct wipe_backup *backup, const struct medium *medium,
                      const struct signatures *present);
