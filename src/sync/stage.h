/* Where a file sync keeps what it needs in order to be finished without its source. */
#pragma once

#include "bootshift/sync/file_sync.h"

#define STAGE_NAME "stage"
#define STAGE_DIRECTORY "/" COPY_STATE_NAME "/" STAGE_NAME

/* The directory for the changes of that FAT, each under its index. Free it. */
char *stage_fat_directory(const struct partition *fat);
/* Leaves none, or with `anew` an empty one. */
int stage_clear(const struct medium *target, const struct table *table, unsigned stage, bool anew);
/* From here on the stage counts. */
int stage_save(const struct file_sync *file_sync, const struct file_sync_ending *ending);

/* A stage as it was saved. */
struct staged {
    int64_t saved; /* when, in nanoseconds since 1970 */
    struct file_sync file_sync;
    struct file_sync_ending ending;
    struct partition *sources; /* with nothing but their filesystems' identities */
    struct strings tags;
};

void staged_free(struct staged *staged);
/* Returns 1, or 0 where none counts. */
int stage_load(const struct medium *target, const struct table *table, unsigned stage, struct staged *out);
