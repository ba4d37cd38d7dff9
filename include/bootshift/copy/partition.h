/* Copying one filesystem as it was at one instant, by blocks or by files. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/copy/parts.h"
#include "bootshift/copy/pump.h"
#include "bootshift/copy/selection.h"
#include "bootshift/disk/range_claim.h"
#include "bootshift/fs/stamp.h"

/* In rising order of what the user should know about. */
enum consistency {
    CONSISTENCY_OFFLINE,  /* nothing was writing to it */
    CONSISTENCY_SNAPSHOT, /* blocks as of a freeze, or all subvolumes of a btrfs */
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
    bool tolerate_outrun; /* hold writers for longer, rather than fail */

    /* For files. */
    bool reuse;     /* keep the target's filesystem, and bring it up to date */
    bool stage;     /* leave its files as they are, with the changes beside them for copy_files_commit() */
    bool make_room; /* first delete what is out of date */
    bool follow;    /* use a follower's marks, where they are complete */
    const struct strings *excludes;
    const struct strings *spared; /* the source's paths at which the target keeps what it has; may be NULL */
    /* May be NULL. Those that come from `from` are copied, at one instant, to partitions of `target_table`.
     */
    const struct parts *parts;
    const struct table *target_table;
    uint64_t promised; /* bytes of the target that the copy of another filesystem is to take */

    /* Called once the bulk is copied, before the instant is taken. May be NULL. */
    int (*before_last_round)(const struct partition_copy *copy);
    void *context;
    struct copy_totals *totals;

    /* The outcome. */
    enum consistency consistency;
    struct origin origin;
    uint64_t write_mark;  /* of the source, at that instant; see source_is_as_marked() */
    char compression[32]; /* the option that a btrfs copy is mounted with */
    bool followed;
    double freeze_seconds;
    bool was_mounted;
    struct extents unreadable; /* ranges of the target */
    struct strings damaged_files;
};

int copy_blocks(struct partition_copy *copy);
int copy_files(struct partition_copy *copy);
/* Puts staged files in place. Needs no source, but `from`, `origin` and `compression` as they were. Can be
 * repeated after any interruption. */
int copy_files_commit(struct partition_copy *copy);

/* Makes a directory of that name among the copy's own files, and leaves the times of its top as they are. */
int copy_make_state_directory(const char *top, const char *disk, const char *name);

struct files_room {
    unsigned partition; /* of the target; of several, the one that is short of room */
    uint64_t due;       /* at most this many bytes are to be copied */
    uint64_t new_bytes; /* and at least this many; counted only where room is short */
    uint64_t missing_bytes, missing_inodes;
    bool holds_new;  /* the old files, and those that it does not have in any form */
    bool holds_both; /* the old files and the new, at once */
    uint64_t spare;  /* bytes that are then left */
};

/* For a target that is reused. Writes nothing. It looks no closer once it knows of `wanted_spare`. */
int copy_files_measure(struct partition_copy *copy, uint64_t wanted_spare, struct files_room *out);
int copy_files_check_room(const struct files_room *room);

struct files_inspection {
    uint64_t bytes, count; /* with shared and compressed data in full */
    bool is_compressed;
};

/* Refuses a kernel under which no files can be copied. */
int copy_files_check_kernel(void);
/* Refuses, by name, what a copy of the files under `top` could not keep. `selection` learns its subvolumes.
 */
int copy_files_inspect(const char *top, const char *disk, struct selection *selection,
                       struct files_inspection *out);
/* The same for one part of the filesystem that is mounted at `top`. */
int copy_files_inspect_part(const char *top, const char *disk, const struct part *part,
                            const struct strings *excludes, struct files_inspection *out);
/*
 * Makes holes of the snapshots below that directory: snapper's, and any read-only one. Another filesystem
 * would have to hold each in full.
 */
void part_leave_snapshots(struct part *part, const char *top, const char *path);
/* Tells of those that the copy will lack. What cannot be mounted fails later, by name. */
void parts_note_snapshots(const struct parts *parts, struct volumes *source, struct notes *notes);
int copy_files_inspect_partition(const struct medium *source, const struct partition *partition,
                                 const struct strings *excludes, struct files_inspection *out);

/* Returns 1 if the kernel's counters prove that nothing has been written to it since that mark. */
int source_is_as_marked(const struct medium *source, const struct partition *partition, uint64_t write_mark);

/* For the files of src/copy. */

/* A source partition, reached through its own device where it is mounted. */
struct source_access {
    struct users mounted;
    const struct user *mount; /* NULL if it is not */
    struct range_claim claim; /* then it stays so */
    struct medium device;
    struct region region;
};

int source_access_open(const struct medium *source, const struct partition *partition,
                       struct source_access *out);
void source_access_close(struct source_access *access);

/* Repeats `attempt` until the source was provably not written to while it ran. */
int copy_while_quiet(struct partition_copy *copy, const struct source_access *access,
                     int (*attempt)(struct partition_copy *copy, const struct source_access *access));
/* Sets copy->write_mark, while the source is frozen. */
int copy_mark_frozen_source(struct partition_copy *copy, const struct source_access *access);
int copy_enter_last_round(struct partition_copy *copy);
/* The failure for writers that outrun the copy, with their names. */
int copy_outrun(const struct partition_copy *copy, const struct source_access *access);

int copy_map(const struct partition_copy *copy, const struct fs_reader *reader, bool settled,
             struct fs_map *out);
/* Where the filesystem goes, which is what that pump writes to. */
struct region copy_target(const struct partition_copy *copy);
int copy_open_pump(struct partition_copy *copy, struct pump **out);
/* Reads `ranges`, and the small gaps between them, which it adds. */
int copy_ranges(const struct partition_copy *copy, struct pump *pump, const struct region *from,
                struct fs_map *map, struct extents *ranges);
/* The same for the first round, which also zeroes what must not hold old data. It leaves the idle blocks of
 * large files out of `ranges`, and notes those files for find_idle(). */
int copy_first_ranges(const struct partition_copy *copy, struct pump *pump, const struct region *from,
                      struct fs_map *map, struct extents *ranges, struct extents *idle_files);

int copy_live_blocks(struct partition_copy *copy, const struct source_access *access);
