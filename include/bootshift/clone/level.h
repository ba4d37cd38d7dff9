/*
 * Bringing partitions of a disk level with those of its kin, in place: for the catch-up, and for going back
 * with the data. The caller takes care of claims, the table and the boot files.
 */
#pragma once

#include "bootshift/copy/partition.h"
#include "bootshift/fs/volume.h"

/* Paths start at the filesystem's own top, as in volume.h. A directory stands for all that is in it. */
struct level_partition {
    unsigned number;                /* on both disks */
    const struct strings *excludes; /* as --exclude; may be NULL */
    struct strings spared;          /* the target keeps what it has there */
    struct strings ignored; /* our own edits: replaced like the rest, but never reported or set aside */

    /* The outcome. */
    int64_t instant; /* nanoseconds since 1970 */
    uint64_t write_mark;
    bool followed; /* the follower's marks were complete, so that nothing else was looked at */
    /* What somebody else added, changed or removed on the target since its stamp. */
    struct strings changed_on_target;
};

struct level {
    /* Open for reading is enough. Either side's partitions may be mounted by the running system. */
    const struct medium *source, *target;
    const struct table *source_table, *target_table;
    struct {
        struct level_partition *items;
        size_t count;
    } partitions;
    /*
     * Files that were changed on the target are first moved under this directory of their own partition, with
     * their paths. It is spared. NULL: they are replaced.
     */
    const char *aside;
    bool tolerate_outrun;
    struct notes *notes;

    /* The outcome. */
    bool has_begun; /* until then, a failure leaves the target as it was */
    struct copy_totals totals;
    double freeze_seconds;
};

/* The result is valid until the next addition. */
struct level_partition *level_add(struct level *level, unsigned number);
void level_free(struct level *level);

/*
 * Each partition becomes one instant of the source, read back and stamped. Our own earlier edits are undone
 * with the rest, unless spared. Swap is passed over. Room is checked on all partitions before the first is
 * changed. After a failure or a crash the target may be a mixture of old and new: run it again.
 */
int level_run(struct level *level);
/*
 * After level_run(): appends whatever shows that the source is no longer what was copied, or may not stay so.
 * That is a file that has changed, or with `minds_programs` a program that has one open for writing.
 */
int level_find_later_writes(const struct level *level, bool minds_programs, struct strings *evidence);
/*
 * Refuses, before anything is written, what would stop level_run(): this kernel, or files that it cannot
 * copy. Only the source is looked at. `otherwise` ends the advice, as "or do without".
 */
int level_check_possible(const struct level *level, const char *otherwise);
/* About how many bytes level_run() would copy. Writes nothing. Without a follower it walks both trees. */
int level_measure(struct level *level, uint64_t *bytes);
/* Call it last after editing a levelled disk, so that those edits are not taken for the owner's. */
int level_stamp(const struct medium *medium, const struct table *table, struct volumes *volumes);

struct follow {
    const struct medium *source;
    const struct table *table;
    /* Called once every mounted partition is followed. Start the copy only then. May be NULL. */
    int (*ready)(void *context);
    void *context;
};

/*
 * Keeps note of what is written to the source's mounted partitions, in memory, for level_run() to ask after
 * through sockets in /run/bootshift. Call interrupt_defer() first. Returns 0 after SIGTERM or follow_stop().
 * Without a follower, or with one that started after the copy's instant, level_run() compares instead.
 */
int follow_run(const struct follow *follow);
/* Both return 1, or 0 where the disk has no follower. */
int follow_is_running(const struct medium *source);
int follow_stop(const struct medium *source);
