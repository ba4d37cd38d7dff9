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
    const struct syncs *syncs;
    struct partition_copy *copy;
    const struct tree *source;
    const struct source_access *access;
    const struct filesystem *filesystem;
    struct freezer freezer;
    struct tracker *tracker;
    bool is_live, is_frozen, is_warm, may_put_off;
    int losses;
    uint64_t bytes_read; /* in the last round */
};

static void rounds_close(struct rounds *rounds)
{
    tracker_release(&rounds->tracker);
    freezer_stop(&rounds->freezer);
}

/* Any part of a large file that lies there must be read again. */
static void distrust(struct sync *sync, struct extents *addresses)
{
    for (size_t i = 0; !sync->source.kind->never_overwrites && i < sync->manifest.large_files.count; i++)
        pieces_drop_addresses(&((struct large_file *)lookup_at(&sync->manifest.large_files, i))->current,
                              addresses);
}

/* A list of every inode's version needs no marks. */
static bool can_list(const struct sync *sync)
{
    return sync->source.kind->ask_inodes && sync->has_all_directories;
}

static void lose_track_of(struct sync *sync)
{
    AUTO(extents_free) struct extents everywhere = {0};
    extents_add(&everywhere, 0, INT64_MAX);
    distrust(sync, &everywhere);
    sync->marks_reach_back = false;
    sync->must_walk |= !can_list(sync);
}

static void lose_track(const struct rounds *rounds)
{
    FOR_EACH (sync, rounds->syncs)
        lose_track_of(sync);
}

static void add_marks(struct sync *sync, struct extents *marks)
{
    extents_tidy(marks);
    distrust(sync, marks);
    extents_unite(&sync->unexamined, marks);
    if (sync->marks_reach_back)
        extents_unite(&sync->marks, marks);
}

static void begin_round(const struct rounds *rounds, int64_t now)
{
    FOR_EACH (sync, rounds->syncs)
        sync->round_began = now;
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
    FOR_EACH (sync, rounds->syncs)
        add_marks(sync, &changed);
    return extents_size(&written);
}

static int walk(struct rounds *rounds, struct sync *sync)
{
    /* Only for speed: whatever fails here fails again later, by name. */
    if (!rounds->is_frozen) {
        sync_warm_target(sync);
        if (!rounds->is_warm && rounds->filesystem->warm && !rounds->copy->rescue)
            rounds->filesystem->warm(sync->source_node);
        rounds->is_warm = true;
    }
    return sync_everything(sync);
}

static int copy_changes_of(struct rounds *rounds, struct sync *sync)
{
    struct fs_reader reader = region_reader(&rounds->access->region);
    extents_free(&sync->dirty);
    TRY(sync_find_top(sync));
    bool lists = can_list(sync);
    sync->must_walk |= (!rounds->filesystem->changed_inodes && !lists) || !sync->source_top.id;
    if (sync->must_walk || lists) {
        extents_free(&sync->unexamined);
        extents_unite(&sync->dirty, &sync->again);
    } else {
        TRY(sift_marks(sync, &reader));
    }
    extents_free(&sync->again);
    if (!sync->source_top.id)
        return 0;
    /* Without a tracker the frozen round will walk, and must find it all in memory. */
    bool sifts = sync->can_sift && (rounds->tracker || !rounds->is_live);
    if (!TRY(sync->must_walk ? (sifts ? sync_sifted(sync) : 0)
             : lists         ? sync_listed(sync)
                             : sync_dirty(sync)))
        TRY(walk(rounds, sync));
    strings_free(&sync->revisit);
    sync->must_walk = sync->adopts = sync->can_sift = false;
    return sync_queued(sync);
}

static int copy_changes(struct rounds *rounds)
{
    uint64_t read_before = rounds->copy->totals->bytes_read;
    FOR_EACH (sync, rounds->syncs)
        TRY(copy_changes_of(rounds, sync));
    rounds->bytes_read = rounds->copy->totals->bytes_read - read_before;
    return 0;
}

static int end_round(const struct rounds *rounds)
{
    FOR_EACH (sync, rounds->syncs) {
        for (size_t i = 0; i < sync->manifest.files.count; i++)
            ((struct node *)lookup_at(&sync->manifest.files, i))->state &= ~NODE_VISITED & 0xff;
        TRY(read_back_finish(&sync->target.read_back));
        TRY(target_change(&sync->target, true, CHANGE_ROUND, (struct handle){0}, 0, 0, NULL, 0));
    }
    return 0;
}

static int open_round(struct rounds *rounds, double *seconds)
{
    /* A write through mmap moves ctime only if its page was clean. After the flush, every page has been. */
    begin_round(rounds, epoch_nanoseconds());
    if (rounds->is_live)
        TRY(tree_flush(rounds->source));
    double started = monotonic_seconds();
    take_marks(rounds);
    TRY(copy_changes(rounds));
    *seconds = monotonic_seconds() - started;
    return end_round(rounds);
}

/* Returns 1 if the target now holds this instant, given that the source stood still. */
static int copy_instant(void *context)
{
    struct rounds *rounds = context;
    origin_take_instant(&rounds->copy->origin);
    TRY(copy_mark_frozen_source(rounds->copy, rounds->access));
    if (rounds->is_frozen)
        begin_round(rounds, rounds->copy->origin.instant);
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
    FOR_EACH (sync, rounds->syncs) {
        sync->is_last_round = true;
        sync->has_missed = false;
    }
    int status = copy_changes(rounds);
    bool has_missed = false;
    FOR_EACH (sync, rounds->syncs) {
        sync->is_last_round = false;
        sync->must_walk |= status < 0; /* after an early thaw, a failure only ends the round */
        has_missed |= sync->has_missed;
    }
    return status < 0 ? status : !has_missed;
}

static int flush_and_count(const struct rounds *rounds, uint32_t *sectors)
{
    TRY(tree_flush(rounds->source));
    return write_counter_read(rounds->access->mount->device, sectors);
}

/* An open round is as good as a frozen one if nothing was written meanwhile, as at shutdown. */
static int try_without_freeze(struct rounds *rounds)
{
    uint32_t before, after;
    begin_round(rounds, epoch_nanoseconds());
    TRY(flush_and_count(rounds, &before));
    int is_complete = TRY(copy_instant(rounds));
    TRY(flush_and_count(rounds, &after));
    rounds->copy->write_mark = after; /* no thaw adds to it */
    TRY(end_round(rounds));
    return is_complete && before == after;
}

static void set_frozen(struct rounds *rounds, bool is_frozen)
{
    rounds->is_frozen = is_frozen;
    FOR_EACH (sync, rounds->syncs)
        sync->is_frozen = sync->target.read_back.must_not_wait = is_frozen;
}

/* What was read after the deadline had thawed it cannot be trusted to have been still. */
static void distrust_visited(struct sync *sync)
{
    for (size_t i = 0; i < sync->manifest.files.count; i++) {
        struct node *node = lookup_at(&sync->manifest.files, i);
        if (node->state & NODE_VISITED) {
            node->version = 0;
            sync->must_walk = true;
        }
    }
}

static int try_freeze(struct rounds *rounds, double deadline_seconds)
{
    set_frozen(rounds, true);
    int status = freezer_hold(&rounds->freezer, deadline_seconds, copy_instant, rounds);
    set_frozen(rounds, false);
    FOR_EACH (sync, rounds->syncs) {
        if (status < 0 && sync->unreadable) {
            errno = sync->unreadable_error;
            return source_failure(sync, sync->unreadable);
        }
        sync->unreadable = 0;
        if (!status)
            distrust_visited(sync);
    }
    TRY(status);
    TRY(end_round(rounds));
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

static int take_earlier_marks(const struct rounds *rounds, struct sync *sync)
{
    AUTO(extents_free) struct extents earlier = {0};
    sync->marks_reach_back =
        rounds->tracker && rounds->copy->follow && sync->knows_edits && !sync->origin.unfinished &&
        !sync->origin.is_damaged && (sync->has_manifest || (sync->is_block_copy && !sync->origin.manifest)) &&
        TRY(follower_ask(rounds->copy->source, rounds->access->mount, &sync->origin, &earlier));
    if (sync->marks_reach_back)
        add_marks(sync, &earlier);
    else
        lose_track_of(sync);
    return 0;
}

static int start_tracking(struct rounds *rounds)
{
    const struct user *mount = rounds->access->mount;
    /* btrfs has addresses of its own, which tell of a change by themselves. */
    if (!rounds->filesystem->never_overwrites && tracker_available(mount)) {
        TRY(tracker_start(mount, &rounds->tracker));
        if (!TRY(copy_set_baseline(rounds->tracker, &rounds->freezer)))
            TRY(tracker_stop(&rounds->tracker));
    }
    FOR_EACH (sync, rounds->syncs)
        TRY(take_earlier_marks(rounds, sync));
    return 0;
}

static int converge(struct rounds *rounds)
{
    struct partition_copy *copy = rounds->copy;
    double previous, seconds;
    TRY(freezer_start(rounds->source->path, &rounds->freezer));
    TRY(start_tracking(rounds));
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
        copy->consistency = rounds->filesystem->has_subvolumes ? CONSISTENCY_SNAPSHOT : CONSISTENCY_FILES;
        copy->freeze_seconds = rounds->freezer.longest_seconds;
        copy->followed = true;
        FOR_EACH (sync, rounds->syncs)
            copy->followed &= sync->marks_reach_back;
        return tracker_stop(&rounds->tracker);
    }
    return copy_outrun(copy, rounds->access);
}

int sync_in_rounds(const struct syncs *syncs, const struct source_access *access)
{
    const struct sync *first = syncs->items;
    AUTO(rounds_close)
    struct rounds rounds = {.syncs = syncs,
                            .copy = first->copy,
                            .source = &first->source,
                            .access = access,
                            .filesystem = first->source.kind,
                            .is_live = first->is_live && !first->copy->rescue};
    double seconds;
    return rounds.is_live ? converge(&rounds) : open_round(&rounds, &seconds);
}
