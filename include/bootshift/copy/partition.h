/* Copying one filesystem as it was at one instant, by blocks or by files. */
#pragma once

#include "bootshift/copy/pump.h"

/* In rising order of what the user should know about. */
enum consistency {
    CONSISTENCY_OFFLINE,  /* nothing was writing to it */
    CONSISTENCY_SNAPSHOT, /* blocks as of a freeze, or a btrfs snapshot */
    CONSISTENCY_FILES,    /* files as of a freeze */
    CONSISTENCY_NONE,
};

struct partition_copy {
    const struct medium *source, *target;
    const struct partition *from, *to;
    const struct fs_facts *facts;
    bool whole;   /* every sector, used or not */
    bool compare; /* the target may hold most of it already */
    bool rescue;
    bool reuse;    /* files: keep the target's filesystem, and bring it up to date */
    bool distrust; /* files: an interrupted run wrote there, so compare contents too */
    const struct strings *excludes;
    const char *spared; /* a path at which the target keeps what it has; may be NULL */
    /* Called once the bulk is copied, before the instant is taken. May be NULL. */
    int (*before_last_round)(void *context);
    void *context;
    struct copy_totals *totals;

    /* The outcome. */
    enum consistency consistency;
    int64_t instant; /* nanoseconds since 1970 */
    double freeze_seconds;
    bool was_mounted;
    struct extents unreadable; /* ranges of the target */
    struct strings damaged_files;
};

int copy_blocks(struct partition_copy *copy);
int copy_files(struct partition_copy *copy);

/* For the files of src/copy. */

/* A source partition, reached through its own device where it is mounted. */
struct source_access {
    struct users mounted;
    const struct user *mount; /* NULL if it is not */
    struct medium device;
    struct site site;
};

int source_access_open(const struct medium *source, const struct partition *partition,
                       struct source_access *out);
void source_access_close(struct source_access *access);

/* Repeats `attempt` until the source was provably not written to while it ran. */
int copy_while_quiet(struct partition_copy *copy, const struct source_access *access,
                     int (*attempt)(struct partition_copy *copy, const struct source_access *access));
int copy_enter_last_round(struct partition_copy *copy);
/* The failure for writers that outrun the copy, with their names. */
int copy_outrun(const struct partition_copy *copy, const struct source_access *access);

int copy_map(const struct partition_copy *copy, const struct fs_reader *reader, bool settled,
             struct fs_map *out);
int copy_open_pump(struct partition_copy *copy, struct pump **out);
/* Reads `ranges`, and the small gaps between them, which it adds. `first`: also zero what must not hold old
 * data. */
int copy_ranges(const struct partition_copy *copy, struct pump *pump, const struct site *from,
                struct fs_map *map, struct extents *ranges, bool first);

int copy_live_blocks(struct partition_copy *copy, const struct source_access *access);
int copy_fat_files(struct partition_copy *copy, const struct site *from);
/* Between the top levels of two btrfs mounts; from snapshots if `live`. */
int copy_subvolumes(struct partition_copy *copy, bool live, const char *from, const char *to);
