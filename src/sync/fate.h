/*
 * A file that both disks have had, and the other has no more, was deleted there on purpose. These are the
 * exceptions. Paths are the holder's.
 */
#pragma once

#include "bootshift/copy/parts.h"
#include "sync/recall.h"

struct two_trees {
    struct volume *own, *other; /* the second may be NULL */
    const struct part *part;    /* NULL where they have the same paths */
    bool has_subvolumes;        /* the holder's kind */
    struct recollection known;
};

/* Free it. */
char *others_path(const struct two_trees *trees, const char *path);
bool examine_other(const struct two_trees *trees, const char *path, struct stat *found);

/* Without lists: a file that the other disk has deleted since has left its mark on a directory there. */
bool was_never_there(const struct two_trees *trees, const char *path);
/* Whether the directory was renamed or snapshotted, as one is to keep it. Its files then keep their versions.
 */
bool was_put_aside(const struct two_trees *trees, const char *path, const struct stat *directory);
/* Whether fsck or a restore may have taken it from the other. */
bool was_lost_to_mishap(const struct two_trees *trees, const char *path, const struct stat *found);
