/* Copying the files of a filesystem in use: in rounds that get shorter, the last one frozen. */
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/copy/tracker.h"
#include "copy/counters.h"
#include "copy/files/layout.h"
#include "copy/files/sync.h"
#include "copy/freeze.h"

#include <errno.h>

#define ROUND_LIMIT 12
#define LOSS_LIMIT 2
#define WANTED_FREEZE_SECONDS 0.25
#define LONGEST_FREEZE_SECONDS 30.0 /* for the reading of data, as rehearsed; a longer one is not begun */
#define SUDDEN_BYTES (16 * MIB)

struct rounds {
    struct sync *sync;
    const struct source_access *access;
    const struct filesystem *filesystem;
    struct freezer freezer;
    struct tracker *tracker;
    struct extents unexamined; /* marks that may yet turn out to hold inodes */
    bool may_put_off;
    int losses;
    uint64_t bytes_read; /* in the last round */
};

static void rounds_close(struct rounds *rounds)
{
    tracker_release(&rounds->tracker);
    freezer_stop(&rounds->freezer);
    extents_free(&rounds->unexamined);
}

/* Any part of a large file that lies there must be read again. */
static void distrust(struct sync *sync, struct extents *addresses)
{
    for (size_t i = 0; !sync->source.kind->never_overwrites && i < sync->manifest.large_files.count; i++)
        pieces_drop_addresses(&((struct large_file *)lookup_at(&sync->manifest.large_files, i))->current,
                              addresses);
}

static void lose_track(struct rounds *rounds)
{
    AUTO(extents_free) struct extents everywhere = {0};
    extents_add(&everywhere, 0, INT64_MAX);
    distrust(rounds->sync, &everywhere);
    rounds->sync->marks_reach_back = false;
    rounds->sync->must_walk = true;
}

static void add_marks(struct rounds *rounds, struct extents *marks)
{
    extents_tidy(marks);
    distrust(rounds->sync, marks);
    extents_unite(&rounds->unexamined, marks);
    if (rounds->sync->marks_reach_back)
        extents_unite(&rounds->sync->marks, marks);
}

/* Marks are taken before anything is read, so that a write during the read shows up in the next round. */
static uint64_t take_marks(struct rounds *rounds)
{
    AUTO(extents_free) struct extents changed = {0};
    AUTO(extents_free) struct extents written = {0};
    if (!rounds->tracker) {
        lose_track(rounds);
        return 0;
    }
    tracker_take(rounds->tracker, &changed, &written);
    add_marks(rounds, &changed);
    return extents_size(&written);
}

/* Only for speed: whatever fails here fails again later, by name. */
static void warm_source(const struct rounds *rounds)
{
    if (rounds->filesystem->warm && !rounds->sync->copy->rescue)
        rounds->filesystem->warm(rounds->sync->source_node);
}

static int copy_changes(struct rounds *rounds)
{
    struct sync *sync = rounds->sync;
    struct fs_reader reader = region_reader(&rounds->access->region);
    uint64_t read_before = sync->copy->totals->bytes_read;
    extents_free(&sync->dirty);
    sync->dirty = sync->again;
    sync->again = (struct extents){0};
    sync->must_walk |= !rounds->filesystem->changed_inodes;
    if (sync->must_walk)
        extents_free(&rounds->unexamined);
    else
        TRY(rounds->filesystem->changed_inodes(&reader, &rounds->unexamined, &sync->dirty));
    if (sync->must_walk || !TRY(sync_dirty(sync)))
        TRY(sync_everything(sync));
    strings_free(&sync->revisit);
    sync->must_walk = sync->adopts = false;
    TRY(sync_queued(sync));
    rounds->bytes_read = sync->copy->totals->bytes_read - read_before;
    return 0;
}

static int end_round(struct sync *sync)
{
    for (size_t i = 0; i < sync->manifest.files.count; i++)
        ((struct node *)lookup_at(&sync->manifest.files, i))->state &= ~NODE_VISITED & 0xff;
    TRY(read_back_finish(&sync->target.read_back));
    return target_change(&sync->target, true, CHANGE_ROUND, (struct handle){0}, 0, 0, NULL, 0);
}

static int open_round(struct rounds *rounds, double *seconds)
{
    struct sync *sync = rounds->sync;
    /* A write through mmap moves ctime only if its page was clean. After the flush, every page has been. */
    sync->round_began = epoch_nanoseconds();
    if (sync->is_live && !sync->copy->rescue)
        TRY(tree_flush(&sync->source));
    double started = monotonic_seconds();
    take_marks(rounds);
    TRY(copy_changes(rounds));
    *seconds = monotonic_seconds() - started;
    return end_round(sync);
}

/* Returns 1 if the target now holds this instant, given that the source stood still. */
static int copy_instant(void *context)
{
    struct rounds *rounds = context;
    struct sync *sync = rounds->sync;
    origin_take_instant(&sync->copy->origin);
    TRY(copy_mark_frozen_source(sync->copy, rounds->access));
    if (sync->is_frozen)
        sync->round_began = sync->copy->origin.instant;
    int audit = rounds->tracker ? TRY(tracker_audit(rounds->tracker, 0.25)) : AUDIT_COMPLETE;
    uint64_t written = take_marks(rounds);
    if (audit != AUDIT_COMPLETE) {
        if (audit == AUDIT_LOST)
            lose_track(rounds);
        rounds->losses++;
        return 0;
    }
    if (rounds->may_put_off && written > SUDDEN_BYTES + 2 * rounds->bytes_read)
        return 0;
    sync->is_last_round = true;
    sync->has_missed = false;
    int status = copy_changes(rounds);
    sync->is_last_round = false;
    sync->must_walk |= status < 0; /* after an early thaw, a failure only ends the round */
    return status < 0 ? status : !sync->has_missed;
}

static int flush_and_count(const struct rounds *rounds, uint32_t *sectors)
{
    TRY(tree_flush(&rounds->sync->source));
    return write_counter_read(rounds->access->mount->device, sectors);
}

/* An open round is as good as a frozen one if nothing was written meanwhile, as at shutdown. */
static int try_without_freeze(struct rounds *rounds)
{
    uint32_t before, after;
    rounds->sync->round_began = epoch_nanoseconds();
    TRY(flush_and_count(rounds, &before));
    int is_complete = TRY(copy_instant(rounds));
    TRY(flush_and_count(rounds, &after));
    rounds->sync->copy->write_mark = after; /* no thaw adds to it */
    TRY(end_round(rounds->sync));
    return is_complete && before == after;
}

static int try_freeze(struct rounds *rounds, double deadline_seconds)
{
    struct sync *sync = rounds->sync;
    sync->is_frozen = sync->target.read_back.must_not_wait = true;
    int status = freezer_hold(&rounds->freezer, deadline_seconds, copy_instant, rounds);
    sync->is_frozen = sync->target.read_back.must_not_wait = false;
    if (status < 0 && sync->unreadable) {
        errno = sync->unreadable_error;
        return source_failure(sync, sync->unreadable);
    }
    sync->unreadable = 0;
    TRY(status);
    /* What was read after the deadline had thawed it cannot be trusted to have been still. */
    for (size_t i = 0; !status && i < sync->manifest.files.count; i++) {
        struct node *node = lookup_at(&sync->manifest.files, i);
        if (node->state & NODE_VISITED) {
            node->version = 0;
            sync->must_walk = true;
        }
    }
    TRY(end_round(sync));
    return status;
}

static int try_instant(struct rounds *rounds, double expected_seconds)
{
    bool must_freeze = freezer_fits(&rounds->freezer, expected_seconds) ||
                       !write_counter_counts(rounds->access->mount->disk);
    int is_done =
        TRY(must_freeze ? try_freeze(rounds, 2 * expected_seconds + 5) : try_without_freeze(rounds));
    if (rounds->losses > LOSS_LIMIT) {
        TRY(tracker_stop(&rounds->tracker));
        lose_track(rounds);
    }
    return is_done;
}

static int start_tracking(struct rounds *rounds)
{
    struct sync *sync = rounds->sync;
    const struct user *mount = rounds->access->mount;
    AUTO(extents_free) struct extents earlier = {0};
    /* btrfs has addresses of its own, which tell of a change by themselves. */
    if (!sync->source.kind->never_overwrites && tracker_available(mount)) {
        TRY(tracker_start(mount, &rounds->tracker));
        if (!TRY(copy_set_baseline(rounds->tracker, &rounds->freezer)))
            TRY(tracker_stop(&rounds->tracker));
    }
    sync->marks_reach_back = rounds->tracker && sync->can_follow && !sync->origin.unfinished &&
                             !sync->origin.is_damaged &&
                             (sync->has_manifest || (sync->is_block_copy && !sync->origin.manifest)) &&
                             TRY(follower_ask(sync->copy->source, mount, &sync->origin, &earlier));
    if (sync->marks_reach_back)
        add_marks(rounds, &earlier);
    else
        lose_track(rounds);
    return 0;
}

static int converge(struct rounds *rounds)
{
    struct sync *sync = rounds->sync;
    struct partition_copy *copy = sync->copy;
    double previous, seconds;
    TRY(freezer_start(sync->source.path, &rounds->freezer));
    TRY(start_tracking(rounds));
    if (sync->must_walk)
        warm_source(rounds);
    TRY(open_round(rounds, &previous));
    TRY(copy_enter_last_round(copy));
    for (int round = 1; round <= ROUND_LIMIT; round++) {
        TRY(open_round(rounds, &seconds));
        progress_detail("a round now takes %.0f ms, for %s", seconds * 1000,
                        format_size(rounds->bytes_read).text);
        bool is_late = round > ROUND_LIMIT - 3;
        bool is_shrinking = seconds > WANTED_FREEZE_SECONDS && seconds < previous * 0.7 && !is_late;
        double longest = is_late && copy->tolerate_outrun ? OUTRUN_FREEZE_SECONDS : LONGEST_FREEZE_SECONDS;
        previous = seconds;
        rounds->may_put_off = !is_late;
        if (is_shrinking || (seconds > longest && rounds->bytes_read > SUDDEN_BYTES) ||
            !TRY(try_instant(rounds, seconds)))
            continue;
        copy->consistency = sync->source.kind->has_subvolumes ? CONSISTENCY_SNAPSHOT : CONSISTENCY_FILES;
        copy->freeze_seconds = rounds->freezer.longest_seconds;
        copy->followed = sync->marks_reach_back;
        return tracker_stop(&rounds->tracker);
    }
    return copy_outrun(copy, rounds->access);
}

int sync_in_rounds(struct sync *sync, const struct source_access *access)
{
    AUTO(rounds_close)
    struct rounds rounds = {
        .sync = sync, .access = access, .filesystem = filesystem_find(sync->copy->from->fs.type)};
    double seconds;
    if (sync->is_live && !sync->copy->rescue)
        return converge(&rounds);
    warm_source(&rounds);
    return open_round(&rounds, &seconds);
}
