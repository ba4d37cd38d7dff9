/* Reaching a source partition, and knowing whether anything else writes to it. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"
#include "bootshift/fs/mount.h"
#include "bootshift/probe/watchdog.h"
#include "bootshift/probe/writers.h"
#include "copy/counters.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define QUIET_ATTEMPTS 4

int source_access_open(const struct medium *source, const struct partition *partition,
                       struct source_access *out)
{
    TRY(partition_reach(source, partition, false));
    *out = (struct source_access){.device = MEDIUM_CLOSED, .region = region_of(source, partition)};
    if (!TRY(partition_mount_find_or_claim(source, partition, &out->mounted, &out->claim)))
        return 0;
    /* Only the device under the mount is sure to show what the filesystem has written. */
    out->mount = &out->mounted.items[0];
    TRY(medium_open_node(out->mount->node, &out->device));
    out->region = (struct region){&out->device, 0, min_u64(out->region.size, out->device.size)};
    return 0;
}

void source_access_close(struct source_access *access)
{
    if (access->device.path)
        medium_close(&access->device);
    users_free(&access->mounted);
    range_claim_release(&access->claim);
}

/* A number that changes whenever the partition is written to, after flushing what waits to be. */
static int read_write_mark(const struct medium *source, const struct partition *partition, uint64_t *mark)
{
    AUTO(users_free) struct users users = {0};
    struct place place = source->place;
    place.offset += partition->start + partition_header_size(partition);
    TRY(users_of(&place, partition_content_size(partition), &users));
    *mark = 0;
    FOR_EACH (user, &users) {
        /* A whole disk also counts the writes to its other partitions. */
        if (user->place.offset != place.offset)
            continue;
        AUTO_CLOSE int top = user->mount_point ? open(user->mount_point, O_RDONLY | O_CLOEXEC) : -1;
        uint32_t sectors;
        if (top >= 0 && syncfs(top) < 0)
            return fail_errno("cannot flush %s", user->mount_point);
        /* Our own loop devices come and go, with whatever their last user left in the counters. */
        if ((user->is_loop || user->is_temporary) && !user->mount_point)
            continue;
        TRY(write_counter_read(user->device, &sectors));
        *mark += sectors;
    }
    return 0;
}

int copy_mark_frozen_source(struct partition_copy *copy, const struct source_access *access)
{
    struct statvfs usage;
    uint32_t sectors;
    TRY(write_counter_read(access->mount->device, &sectors));
    /* The thaw itself may write the superblock. Any change to a file takes more. */
    bool thaw_writes = filesystem_kind(copy->from->fs.type)->thaw_writes_block &&
                       statvfs(access->mount->mount_point, &usage) == 0;
    copy->write_mark = sectors + (thaw_writes ? usage.f_bsize / 512 : 0);
    return 0;
}

int source_is_as_marked(const struct medium *source, const struct partition *partition, uint64_t write_mark)
{
    uint64_t now;
    TRY(read_write_mark(source, partition, &now));
    return now == write_mark;
}

int copy_while_quiet(struct partition_copy *copy, const struct source_access *access,
                     int (*attempt)(struct partition_copy *, const struct source_access *))
{
    if (access->mount && access->mount->writable)
        TRY(copy_enter_last_round(copy));
    for (int attempts = 0; attempts < QUIET_ATTEMPTS; attempts++) {
        uint64_t before, after;
        TRY(read_write_mark(copy->source, copy->from, &before));
        origin_take_instant(&copy->origin);
        int status = attempt(copy, access);
        TRY(interrupt_check());
        TRY(read_write_mark(copy->source, copy->from, &after));
        copy->write_mark = after;
        if (before == after || copy->rescue)
            return status;
        if (!access->mount)
            return with_remedy(fail("partition %u of %s was written to while it was being copied",
                                    copy->from->number, copy->source->path),
                               "Leave it mounted or unmounted throughout, and run the command again.");
        progress_detail("partition %u changed meanwhile; copying it again", copy->from->number);
        copy->compare = true;
    }
    return copy_outrun(copy, access);
}

int copy_enter_last_round(struct partition_copy *copy)
{
    return copy->before_last_round ? copy->before_last_round(copy) : 0;
}

int copy_outrun(const struct partition_copy *copy, const struct source_access *access)
{
    AUTO(strings_free) struct strings writers = {0};
    writers_find(access->mount->mount_point, &writers);
    AUTO_FREE char *names = strings_join(&writers, ", ");
    return with_remedy(fail("partition %u changes faster than it can be copied%s%s", copy->from->number,
                            writers.count ? "; it is being written by " : "", names),
                       "Stop the writers, or name their services with --stop UNIT.%s",
                       watchdog_timeout_seconds() > 0
                           ? " They can be held for longer if you turn the board's watchdog off for the "
                             "copy: RuntimeWatchdogSec for systemd, or the watchdog service."
                           : "");
}
