/*
 * Which versions of their files two filesystems have shared: what bootshift took from the source, and what it
 * left on the copy. The copy keeps both lists. A file whose version is on neither was written since, whatever
 * the clocks say.
 */
#pragma once

#include "bootshift/fs/volume.h"

/* Each is a file_version(), or a FAT entry's. */
struct versions {
    uint64_t *items;
    size_t count;
};

void versions_free(struct versions *versions);
void versions_sort(struct versions *versions); /* and drops those that repeat */
bool versions_contain(const struct versions *sorted, uint64_t version);

/* The filesystems of one disk. */
struct open_disk {
    const struct medium *medium;
    const struct table *table;
    struct volumes *volumes;
};

/*
 * Appends the versions of a partition's files. Those of a FAT, and of a copy of blocks that has not been
 * edited yet, are its source's too.
 */
int baseline_read_versions(const struct open_disk *disk, const struct partition *partition,
                           struct versions *out);
/* Keeps those as shared with `source`. On a full disk it keeps nothing, and succeeds. */
int baseline_save_shared(const struct open_disk *disk, const struct partition *partition,
                         const struct partition *source, struct versions *versions);
/* Adds the files that were written through these volumes, on a disk that has a baseline. Call it last. */
int baseline_note_edits(const struct open_disk *disk);
/*
 * Appends what that disk knows to have been shared between the filesystems `of` and `peer`, as versions on
 * `of`. `partition` is that disk's own. Returns 1, or 0 if it has no complete list.
 */
int baseline_load(const struct open_disk *disk, const struct partition *partition, const char *of,
                  const char *peer, struct versions *out);
/* Appends the versions that bootshift's edits gave to files of `of`. */
int baseline_load_edits(const struct open_disk *disk, const struct partition *partition, const char *of,
                        struct versions *out);
/*
 * For a copy of files, mounted at `top`: appends the versions of those that were made from `sources`, which
 * are versions on the filesystem that it was last copied from.
 */
int baseline_translate(const char *top, const char *own, const struct versions *sources,
                       struct versions *out);

/* Data that bootshift cannot look into, with or without a signature. Its one version is a hash of it all. */
bool baseline_is_opaque(const struct table *table, const struct partition *partition);
/* What the lists call it: its filesystem's UUID, or else the partition's. */
const char *baseline_key(const struct partition *partition);
/* Gives the target the source's lists between any two of those filesystems. */
int baseline_inherit(const struct open_disk *source, const struct partition *from,
                     const struct open_disk *target, const struct partition *to, const struct strings *uuids);
/* Whether the filesystem at `top` can spare that much for bootshift's own files. */
bool baseline_has_room(const char *top, uint64_t bytes);

/* For the files of src/copy: the lists of a copy of files, mounted at `top`. */
int baseline_load_shared(const char *top, const char *of, const char *peer, struct versions *out);
/* Each part of a filesystem has its own, under its key. */
struct copied_list {
    const char *top, *of, *peer, *key;
};

uint64_t baseline_count_copied(struct copied_list list);
int baseline_load_copied(struct copied_list list, struct versions *out);
int baseline_save_copied(struct copied_list list, struct versions *versions);
#define BASELINE_NAME "known"
