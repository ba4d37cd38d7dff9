/*
 * Bringing volumes of a disk level with those of another, through its filesystems: for the catch-up, and for
 * going back with the data. The caller compares and admits first, and takes care of claims and of the table.
 */
#pragma once

#include "bootshift/copy/fat_files.h"
#include "bootshift/copy/partition.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/system/edits.h"

/* Paths start at the filesystem's own top, as in volume.h. A directory stands for all that is in it. */
struct level_partition {
    const struct partition *from, *to;
    const struct strings *excludes; /* as --exclude; may be NULL */
    struct strings spared;          /* the target keeps what it has there */

    /* The outcome. */
    struct origin origin;
    char compression[32];
    uint64_t write_mark;
    bool followed;              /* the follower's marks were complete, so that nothing else was looked at */
    struct fat_changes changes; /* of a FAT, where they are staged */
};

struct level {
    /* Open for reading is enough. Either side's partitions may be mounted by the running system. */
    const struct medium *source, *target;
    const struct table *source_table, *target_table;
    struct {
        struct level_partition *items;
        size_t count;
    } partitions;
    /* The target's partition on which the changes wait until level_commit(); 0 to make them at once. */
    unsigned stage;
    bool tolerate_outrun;
    struct notes *notes;

    /* The outcome. */
    bool has_begun; /* until then, a failure leaves the target as it was */
    struct copy_totals totals;
    double freeze_seconds;
};

/* `to` may be NULL for level_check_possible(). The result is valid until the next addition. */
struct level_partition *level_add(struct level *level, const struct partition *from,
                                  const struct partition *to);
void level_free(struct level *level);

/*
 * Each partition becomes one instant of the source, read back. Our own earlier edits are undone with the
 * rest, unless spared. Room is checked on all partitions before the first is changed. Without a stage, a
 * failure or a crash may leave a mixture of old and new: run it again.
 */
int level_run(struct level *level);
/* About how many bytes level_run() would copy. Writes nothing. Without a follower it walks both trees. */
int level_measure(struct level *level, uint64_t *bytes);
/* Refuses what would stop level_run() later, from the source alone. `otherwise` ends the remedy. */
int level_check_possible(const struct level *level, const char *otherwise);
/*
 * After level_run(): appends whatever shows that the source is no longer what was copied, or may not stay so.
 * That is a file that has changed, or with `minds_programs` a program that has one open for writing.
 */
int level_find_later_writes(const struct level *level, bool minds_programs, struct strings *evidence);

/* What follows the copying. {0} is empty. */
struct level_ending {
    struct edits edits; /* with the target's numbers */
    struct lineage lineage;
};

void level_ending_free(struct level_ending *ending);
/* After level_run(): puts what was staged in place, makes the edits, and keeps the baseline and the lineage.
 */
int level_commit(struct level *level, const struct level_ending *ending);
/*
 * Finishes a level_commit() from a stage that was cut short. It needs no source. Returns 1 and the instant of
 * the data in nanoseconds, or 0 where the changes never began to be put in place.
 */
int level_resume(const struct medium *target, const struct table *table, unsigned stage, int64_t *instant);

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
