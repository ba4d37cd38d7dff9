/* Making one FAT's files equal to another's: what is due is worked out first, and can be done later. */
#pragma once

#include "bootshift/copy/pump.h"
#include "bootshift/fs/volume.h"

struct fat_change {
    char *path;
    bool is_removal;
    uint64_t size, hash; /* of a file, or of a directory with all that is in it */
};

/* In the order in which to make them. */
struct fat_changes {
    struct fat_change *items;
    size_t count;
    uint64_t due_bytes;
    uint64_t peak_bytes; /* the most that the target's files take up meanwhile */
};

void fat_changes_free(struct fat_changes *changes);

/* All that was written to each since the one's blocks were copied to the other. */
struct fat_writes {
    struct extents source, target;
};

void fat_writes_free(struct fat_writes *writes);
/*
 * `spared` stay on the target. Without `for_copying` it reads no large file, and sets no hash. With `writes`
 * it reads only those that may differ. Both pointers may be NULL.
 */
int fat_find_changes(const struct region *source, const struct region *target, const struct strings *spared,
                     bool for_copying, struct fat_writes *writes, struct fat_changes *out);

struct fat_copy {
    struct volume *source;
    const char *staged_in; /* a directory of `source` that has each change under its index; NULL for a FAT */
    struct volume *target;
    struct region region; /* the target's */
    struct copy_totals *totals;
};

/* Each file takes its name only once it has been read back. It can be repeated after any interruption. */
int fat_make_changes(const struct fat_changes *changes, const struct fat_copy *copy);
