#include "copy/watch.h"

#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/sysmacros.h>

#define PATIENCE_SECONDS 1

void marks_keep_small(struct extents *marks)
{
    for (uint64_t gap = 4 * KIB; marks->count > MARK_LIMIT; gap *= 2)
        extents_bridge(marks, gap);
}

void watch_stop(struct watch *watch)
{
    if (!watch->disk)
        return;
    tracker_release(&watch->tracker);
    close_descriptor(&watch->backing_watch);
    extents_free(&watch->marks);
    watch->disk = 0;
}

/* A loop device's file can be written past it. */
static bool watch_backing(struct watch *watch)
{
    AUTO_FREE char *path =
        kernel_read("/sys/dev/block/%u:%u/loop/backing_file", major(watch->disk), minor(watch->disk));
    watch->backing_watch = inotify_init1(IN_CLOEXEC);
    return watch->backing_watch >= 0 &&
           (!path || inotify_add_watch(watch->backing_watch, path, IN_CLOSE_WRITE) >= 0);
}

void watch_start(struct watch *watch, dev_t disk)
{
    uint64_t sectors = 0, medium = 0;
    watch_stop(watch);
    watch->disk = disk;
    kernel_read_number(&sectors, "/sys/dev/block/%u:%u/size", major(disk), minor(disk));
    /* Only this number shows that an unmounted disk has not been in another machine meanwhile. */
    kernel_read_number(&medium, "/sys/dev/block/%u:%u/diskseq", major(disk), minor(disk));
    const struct user whole = {.device = disk, .disk = disk, .size = sectors * 512};
    if (!watch_backing(watch) || !medium || tracker_start(&whole, &watch->tracker) < 0 ||
        tracker_audit(watch->tracker, PATIENCE_SECONDS) != AUDIT_LOST)
        watch_stop(watch);
}

void watch_collect(struct watch *watch)
{
    AUTO(extents_free) struct extents written = {0};
    if (!watch->disk)
        return;
    tracker_take(watch->tracker, &watch->marks, &written);
    marks_keep_small(&watch->marks);
}

bool watch_prove(struct watch *watch)
{
    if (!watch->disk)
        return false;
    bool was_bypassed = poll(&(struct pollfd){.fd = watch->backing_watch, .events = POLLIN}, 1, 0) != 0;
    int audit = was_bypassed ? AUDIT_LOST : tracker_audit(watch->tracker, PATIENCE_SECONDS);
    if (audit != AUDIT_COMPLETE && audit != AUDIT_BUSY)
        watch_stop(watch);
    watch_collect(watch);
    return audit == AUDIT_COMPLETE;
}
