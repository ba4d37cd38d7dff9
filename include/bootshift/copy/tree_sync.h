/* Making one directory tree equal to another with rsync, and reading back what was written. */
#pragma once

#include "bootshift/copy/partition.h"

struct file_sum {
    uint64_t path_hash;
    uint64_t content_hash; /* 0 where a later pass made it a link to another file */
    size_t order;
};

struct tree_sync {
    struct partition_copy *copy;
    const char *from, *to;
    struct strings left_out; /* exact paths, from the top */
    struct strings swap_files;
    struct strings locked; /* immutable or append-only, which rsync does not carry over */
    int64_t previous_pass; /* when it began; 0 before the first */
    struct {
        struct file_sum *items;
        size_t count;
    } sums;
};

/* Refuses an rsync too old to report the checksums that the read-back needs. */
int tree_sync_require(void);
/* An upper bound on the room that the files take up, without those excluded. */
int tree_sync_measure(const char *from, const struct strings *excludes, uint64_t *bytes);

/* Whether the patterns let this path through. It must exist, and have no link on the way to it. */
int tree_sync_selects(const char *from, const struct strings *excludes, const char *path);

/* `settled`: the source is not changing, so that every file must come across. */
int tree_sync_pass(struct tree_sync *sync, bool settled);
/* Recreates the swap files, flushes, and reads back every file that a pass wrote. */
int tree_sync_finish(struct tree_sync *sync);
void tree_sync_free(struct tree_sync *sync);

/* For the files of src/copy. */

#define RSYNC_PARTIAL 23
#define RSYNC_VANISHED 24

/* Returns rsync's exit status, and adds to sync->sums. */
int rsync_run(struct tree_sync *sync, bool compare_contents, bool delete_first, struct text *errors);
int tree_verify(struct tree_sync *sync);
