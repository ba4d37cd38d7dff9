/*
 * Bringing volumes of a disk up to date with those of another, through its filesystems: for the catch-up, and
 * for going back with the data. The caller compares and admits first, and takes care of claims and of the
 * table.
 */
#pragma once

#include "bootshift/copy/fat_files.h"
#include "bootshift/copy/partition.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/system/edits.h"

/* Paths start at the filesystem's own top, as in volume.h. A directory stands for all that is in it. */
struct file_sync_partition {
    const struct partition *from, *to;
    struct part
        part; /* where it is only that. Those of one source come together, and the first one speaks for all */
    const struct strings *excludes; /* as --exclude; may be NULL */
    struct strings spared;          /* the target keeps what it has there */

    /* The outcome. */
    struct origin origin;
    char compression[32];
    uint64_t write_mark;
    bool followed;              /* the follower's marks were complete, so that nothing else was looked at */
    struct fat_changes changes; /* of a FAT, where they are staged */
};

struct file_sync {
    /* Open for reading is enough. Either side's partitions may be mounted by the running system. */
    const struct medium *source, *target;
    const struct table *source_table, *target_table;
    struct {
        struct file_sync_partition *items;
        size_t count;
    } partitions;
    /* The target's partition on which the changes wait until file_sync_commit(); 0 to make them at once. */
    unsigned stage;
    bool tolerate_outrun;

    /* The outcome. */
    bool has_begun; /* until then, a failure leaves the target as it was */
    struct copy_totals totals;
    double freeze_seconds;
};

/* `to` may be NULL for file_sync_check_possible(). The result is valid until the next addition. */
struct file_sync_partition *file_sync_add(struct file_sync *file_sync, const struct partition *from,
                                          const struct partition *to);
/* Whether it is a further part of the source before it. */
bool file_sync_continues(const struct file_sync *file_sync, const struct file_sync_partition *partition);
void file_sync_free(struct file_sync *file_sync);

/*
 * Each partition becomes one instant of the source, read back. Our own earlier edits are undone with the
 * rest, unless spared. Room is checked on all partitions before the first is changed. Without a stage, a
 * failure or a crash may leave a mixture of old and new: run it again.
 */
int file_sync_run(struct file_sync *file_sync);
/* About how many bytes file_sync_run() would copy. Writes nothing. Without a follower it walks both trees. */
int file_sync_measure(struct file_sync *file_sync, uint64_t *bytes);
/* Refuses what would stop file_sync_run() later, from the source alone. `otherwise` ends the remedy. */
int file_sync_check_possible(const struct file_sync *file_sync, const char *otherwise);
/*
 * After file_sync_run(): appends whatever shows that the source is no longer what was copied, or may not stay
 * so. That is a file that has changed, or with `minds_programs` a program that has one open for writing.
 */
int file_sync_find_later_writes(const struct file_sync *file_sync, bool minds_programs,
                                struct strings *evidence);

/* What follows the copying. {0} is empty. */
struct file_sync_ending {
    struct edits edits; /* with the target's numbers */
    struct lineage lineage;
};

void file_sync_ending_free(struct file_sync_ending *ending);
/* After file_sync_run(): puts what was staged in place, makes the edits, and keeps the baseline and the
 * lineage.
 */
int file_sync_commit(struct file_sync *file_sync, const struct file_sync_ending *ending);
/*
 * Finishes a file_sync_commit() from a stage that was cut short. It needs no source. Returns 1 and the
 * instant of the data in nanoseconds, or 0 where the changes never began to be put in place. Appends the
 * files that were written meanwhile, of which it keeps copies.
 */
int file_sync_resume(const struct medium *target, const struct table *table, unsigned stage, int64_t *instant,
                     struct strings *set_aside);

struct follow {
    const struct medium *source;
    const struct table *table;
    /* Called once every mounted partition is followed. Start the copy only then. May be NULL. */
    int (*ready)(void *context);
    void *context;
};

/*
 * Keeps note of what is written to the source's mounted partitions, in memory, for file_sync_run() to ask
 * after through sockets in /run/bootshift. Call interrupt_defer() first. Returns 0 after SIGTERM or
 * follow_stop(). Without a follower, or with one that started after the copy's instant, file_sync_run()
 * compares instead.
 */
int follow_run(const struct follow *follow);
/* Both return 1, or 0 where the disk has no follower. */
int follow_is_running(const struct medium *source);
int follow_stop(const struct medium *source);
