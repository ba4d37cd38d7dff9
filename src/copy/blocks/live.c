/* Copying the blocks of a filesystem in use, as a live virtual machine is moved: in rounds, the last one
 * frozen. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"
#include "bootshift/copy/tracker.h"
#include "bootshift/fs/mount.h"
#include "copy/blocks/block_cache.h"
#include "copy/files/swap_file.h"
#include "copy/freeze.h"

#include <stdlib.h>

#define HELD_BYTES_LIMIT (16 * MIB)
#define WANTED_FREEZE_SECONDS 0.1
#define LONGEST_FREEZE_SECONDS 1.0 /* as estimated; a longer one is not begun */
#define FREEZE_DEADLINE_SECONDS 5.0
#define SECONDS_A_REQUEST 0.0004
#define STALL_LIMIT 6 /* rounds that leave no less to do than the best before them */
#define FREEZE_LIMIT 6
#define HOLD_LIMIT 40 /* freezes that each copy a part */
#define LOSS_LIMIT 2

struct live {
    struct partition_copy *copy;
    const struct source_access *access;
    struct private_mount mount;
    struct freezer freezer;
    struct tracker *tracker;
    struct pump *pump;
    struct block_cache cache;
    struct fs_map map;
    struct extents current; /* the target has these as the source does */
    struct extents todo;
    struct extents idle_files; /* the inodes of files with blocks that need no copying */
    char *held;                /* what `todo` covered during the freeze */
    double bytes_per_second;
    bool trace_was_lost;
};

static void live_close(struct live *live)
{
    pump_close(&live->pump);
    tracker_release(&live->tracker);
    freezer_stop(&live->freezer);
    private_mount_release(&live->mount);
    block_cache_free(&live->cache);
    fs_map_free(&live->map);
    extents_free(&live->current);
    extents_free(&live->todo);
    extents_free(&live->idle_files);
    free(live->held);
}

/* Marks are taken before anything is read, so that a write during the read shows up in the next round. */
static int find_todo(struct live *live, bool frozen)
{
    AUTO(extents_free) struct extents changed = {0};
    AUTO(extents_free) struct extents written = {0};
    AUTO(extents_free) struct extents swap = {0};
    AUTO(extents_free) struct extents idle = {0};
    tracker_take(live->tracker, &changed, &written);
    extents_subtract(&live->current, &changed);
    block_cache_forget(&live->cache, &changed);

    struct fs_reader reader = block_cache_reader(&live->cache);
    fs_map_free(&live->map);
    extents_free(&live->todo);
    TRY(copy_map(live->copy, &reader, frozen, &live->map));
    extents_unite(&live->todo, &live->map.needed);
    /* Asked anew each round: only in the freeze is it certain that a block has not been written to. */
    if (live->idle_files.count)
        filesystem_find(live->copy->from->fs.type)->find_idle(&reader, &live->idle_files, &idle);
    extents_subtract(&live->todo, &idle);
    /* Until the freeze, the bitmaps may lag behind the data. */
    if (!frozen)
        extents_unite(&live->todo, &written);
    TRY(swap_file_add_active_bodies(live->access->mount, &swap));
    extents_subtract(&live->todo, &swap);
    extents_subtract(&live->todo, &live->map.zeroed);
    extents_subtract(&live->todo, &live->current);
    return 0;
}

static double seconds_for_todo(struct live *live)
{
    return (double)extents_size(&live->todo) / live->bytes_per_second +
           (double)live->todo.count * SECONDS_A_REQUEST;
}

static bool fits_a_freeze(struct live *live)
{
    double seconds = seconds_for_todo(live);
    return extents_size(&live->todo) <= HELD_BYTES_LIMIT && seconds <= LONGEST_FREEZE_SECONDS &&
           freezer_fits(&live->freezer, seconds);
}

/* Runs frozen. Returns 1 with the last blocks in memory, or 0 to go on with rounds. */
static int read_last_blocks(void *context)
{
    struct live *live = context;
    origin_take_instant(&live->copy->origin);
    TRY(find_todo(live, true));
    if (!fits_a_freeze(live))
        return 0;
    struct fs_reader reader = region_reader(&live->access->region);
    char *next = live->held = xalloc_aligned((size_t)extents_size(&live->todo));
    FOR_EACH (range, &live->todo) {
        TRY(reader.read(reader.context, next, (size_t)(range->end - range->start), range->start));
        next += range->end - range->start;
    }
    int audit = TRY(tracker_audit(live->tracker, 0.25));
    live->trace_was_lost = audit == AUDIT_LOST;
    return audit == AUDIT_COMPLETE;
}

static int try_freeze(struct live *live)
{
    free_pointer(&live->held);
    if (!TRY(freezer_hold(&live->freezer, FREEZE_DEADLINE_SECONDS, read_last_blocks, live)))
        return 0;
    progress_detail("the freeze took the last %s", format_size(extents_size(&live->todo)).text);
    const char *next = live->held;
    FOR_EACH (range, &live->todo) {
        TRY(pump_put(live->pump, next, (size_t)(range->end - range->start),
                     copy_target(live->copy).start + range->start));
        next += range->end - range->start;
    }
    live->copy->totals->bytes_read += extents_size(&live->todo);
    TRY(pump_drain(live->pump));
    return 1;
}

static int copy_round(struct live *live, bool first)
{
    double started = monotonic_seconds();
    progress_detail("copying %s in %zu pieces", format_size(extents_size(&live->todo)).text,
                    live->todo.count);
    const struct region *from = &live->access->region;
    TRY(first ? copy_first_ranges(live->copy, live->pump, from, &live->map, &live->todo, &live->idle_files)
              : copy_ranges(live->copy, live->pump, from, &live->map, &live->todo));
    extents_unite(&live->current, &live->todo);
    /* The best so far: in a freeze the card serves nobody else. */
    double speed = (double)extents_size(&live->todo) / (monotonic_seconds() - started);
    if (speed > live->bytes_per_second)
        live->bytes_per_second = speed;
    return 0;
}

static int start_round(struct live *live)
{
    TRY(private_mount_flush(&live->mount));
    return find_todo(live, false);
}

/* Returns whether that is less than all of it. */
static bool shorten_todo_to_fit(struct live *live)
{
    double seconds = seconds_for_todo(live);
    bool is_too_long = !freezer_fits(&live->freezer, seconds);
    while (!freezer_fits(&live->freezer, seconds) && live->todo.count) {
        struct extent *last = &live->todo.items[live->todo.count - 1];
        uint64_t cut = min_u64(last->end - last->start, MIB);
        last->end -= cut;
        seconds -= (double)cut / live->bytes_per_second;
        if (last->end == last->start) {
            live->todo.count--;
            seconds -= SECONDS_A_REQUEST;
        }
    }
    return is_too_long;
}

/* Runs frozen. What does not fit the watchdog is left for the next freeze, which then has less to do. */
static int copy_last_blocks(void *context)
{
    struct live *live = context;
    origin_take_instant(&live->copy->origin);
    TRY(find_todo(live, true));
    bool is_partial = shorten_todo_to_fit(live);
    TRY(copy_round(live, false));
    if (is_partial)
        return 0;
    int audit = TRY(tracker_audit(live->tracker, 2));
    live->trace_was_lost = audit == AUDIT_LOST;
    return audit == AUDIT_COMPLETE;
}

/* Returns as converge() does. */
static int hold_writers_back(struct live *live)
{
    if (!live->copy->tolerate_outrun)
        return copy_outrun(live->copy, live->access);
    TRY(start_round(live));
    progress_step("Partition %u changes faster than it is copied; holding its writers for about %s",
                  live->copy->from->number, format_duration(seconds_for_todo(live)).text);
    double give_up_at = monotonic_seconds() + 2 * OUTRUN_FREEZE_SECONDS;
    for (int holds = 0; holds < HOLD_LIMIT && monotonic_seconds() < give_up_at &&
                        seconds_for_todo(live) <= OUTRUN_FREEZE_SECONDS;
         holds++)
        if (TRY(freezer_hold(&live->freezer, 2 * OUTRUN_FREEZE_SECONDS, copy_last_blocks, live)) ||
            live->trace_was_lost)
            return !live->trace_was_lost;
    return copy_outrun(live->copy, live->access);
}

/* Returns 1 when the target holds an instant, or 0 if the trace lost something. */
static int converge(struct live *live)
{
    uint64_t least = UINT64_MAX;
    for (int stalls = 0, freezes = 0; stalls < STALL_LIMIT && freezes < FREEZE_LIMIT;) {
        TRY(start_round(live));
        uint64_t left = extents_size(&live->todo);
        bool stalled = left > least - least / 8;
        stalls += stalled;
        least = min_u64(least, left);
        if (fits_a_freeze(live) && (stalled || seconds_for_todo(live) <= WANTED_FREEZE_SECONDS)) {
            freezes++;
            if (TRY(try_freeze(live)) || live->trace_was_lost)
                return !live->trace_was_lost;
        }
        TRY(copy_round(live, false));
    }
    return hold_writers_back(live);
}

static int copy_under_one_trace(struct live *live)
{
    TRY(tracker_start(live->access->mount, &live->tracker));
    if (!TRY(copy_set_baseline(live->tracker, &live->freezer)))
        return copy_outrun(live->copy, live->access);
    TRY(copy_open_pump(live->copy, &live->pump));
    TRY(start_round(live));
    TRY(copy_round(live, true));
    TRY(copy_enter_last_round(live->copy));
    int done = TRY(converge(live));
    pump_close(&live->pump);
    TRY(tracker_stop(&live->tracker));
    return done;
}

int copy_live_blocks(struct partition_copy *copy, const struct source_access *access)
{
    AUTO(live_close)
    struct live live = {.copy = copy,
                        .access = access,
                        .mount = PRIVATE_MOUNT_CLOSED,
                        .cache = {.region = &access->region},
                        .bytes_per_second = 5e6};
    TRY(private_mount_open(copy->source, copy->from, false, NULL, &live.mount));
    TRY(freezer_start(live.mount.path, &live.freezer));
    for (int losses = 0; !TRY(copy_under_one_trace(&live)); losses++) {
        if (losses == LOSS_LIMIT)
            return with_remedy(
                fail("the kernel's trace of writes to %s keeps losing events", access->mount->node),
                "Stop the busiest writers, or whatever else uses the kernel's tracer, and try again.");
        progress_step("The trace of writes lost events; comparing partition %u from the start",
                      copy->from->number);
        extents_free(&live.current);
        block_cache_free(&live.cache);
        live.trace_was_lost = false;
        copy->compare = true;
        copy->totals->expected += copy->facts->needed;
    }
    copy->consistency = CONSISTENCY_SNAPSHOT;
    copy->origin.was_live = true;
    copy->freeze_seconds = live.freezer.longest_seconds;
    return 0;
}
