#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/bench.h"
#include "bootshift/probe/link.h"
#include "bootshift/probe/machine.h"

#include <libmount/libmount.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The clock is kept at its highest: an idle board's governor has it at the lowest. */
static void look_at_machine(void *context)
{
    struct bench_run *run = context;
    struct machine machine;
    struct health health;
    machine_describe(&machine);
    health_read(&health);
    COPY_STRING(run->kernel, machine.kernel);
    if (machine.cpu_mhz > run->cpu_mhz) {
        run->cpu_mhz = machine.cpu_mhz;
        COPY_STRING(run->governor, machine.governor);
    }
    run->under_voltage |= health.under_voltage;
    run->throttled |= health.throttled;
}

static void describe_directory(const char *directory, struct drive *drive, struct bench_run *run)
{
    AUTO_FREE char *path = realpath(directory, NULL);
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_fs *mount =
        mounts && path ? mnt_table_find_mountpoint(mounts, path, MNT_ITER_BACKWARD) : NULL;
    struct mounted_from from;
    snprintf(run->access, sizeof(run->access), "scratch file on %s",
             mount ? mnt_fs_get_fstype(mount) : "an unknown filesystem");
    if (!*drive->name && mount && drive_of_mount(mnt_fs_get_target(mount), &from) > 0)
        drive_describe(from.disk, drive);
    if (starts_with(drive->name, "zram"))
        COPY_STRING(run->caveat, "This is zram: the figures are the speed of memory, not of a drive.");
    mnt_unref_table(mounts);
}

static void describe_target(const struct suite *suite, const struct bench_target *target,
                            struct bench_run *run)
{
    struct drive drive = target->medium ? target->medium->drive : (struct drive){0};
    bool is_image = target->medium && target->medium->is_image;
    struct link link;
    if (target->directory)
        describe_directory(target->directory, &drive, run);
    if (target->medium && (!target->directory || suite->reads_device))
        snprintf(run->access, sizeof(run->access), "raw %s%s", is_image ? "image" : "disk",
                 target->directory     ? ", writes to a scratch file"
                 : target->destructive ? ""
                                       : ", read only");
    if (is_image)
        COPY_STRING(run->caveat, "This is an image: the figures are those of the filesystem that holds it, "
                                 "and its holes read at the speed of memory.");
    link_describe(&drive, &link);
    COPY_STRING(run->model, is_image ? "" : drive.model);
    COPY_STRING(run->driver, link.driver);
    run->link_ceiling = link_ceiling(&link);
    if (drive.bus != BUS_OTHER) {
        COPY_STRING(run->link, link_summary(&link).text);
        COPY_STRING(run->link_kind, link_kind(&link).text);
    }
}

/* Behind a fence, that is the largest of its ranges. */
static struct extent range_to_use(const struct bench_target *target)
{
    const struct medium *medium = target->medium;
    struct extent largest = {0};
    if (medium && !medium->fence.is_up)
        return (struct extent){target->margin, medium->size - target->margin};
    for (size_t i = 0; medium && i < medium->fence.count; i++) {
        struct extent range = {round_up(medium->fence.items[i].start, MIB),
                               round_down(medium->fence.items[i].end, MIB)};
        if (range.end > range.start && range.end - range.start > largest.end - largest.start)
            largest = range;
    }
    return largest;
}

int bench_target_run(const struct board *board, const struct suite *suite, const struct bench_target *target,
                     unsigned repeats, struct bench_runs *runs)
{
    const struct medium *medium = target->medium;
    struct bench_run *run = LIST_APPEND(runs);
    struct health before, after;
    COPY_STRING(run->label, target->label);
    COPY_STRING(run->suite, suite->name);
    run->time = (uint64_t)time(NULL);
    if (board->is_this_machine) {
        COPY_STRING(run->board_id, board->profile.id);
        COPY_STRING(run->board,
                    board->is_generic && streq(board->model, board->profile.name) ? "" : board->model);
    }
    describe_target(suite, target, run);

    struct extent range = range_to_use(target);
    struct bench_subject subject = {
        .directory = target->directory,
        .device = medium ? medium->fd : -1,
        .device_name = medium ? medium->path : NULL,
        .device_is_expendable = target->destructive,
        .start = range.start,
        .size = range.end - range.start,
        .watcher = {look_at_machine, run},
    };
    health_read(&before);
    look_at_machine(run);
    TRY(bench_execute(suite, &subject, repeats, run));
    /* The firmware's sticky flags catch a dip between two looks. */
    health_read(&after);
    run->under_voltage |= after.under_voltage_since_boot && !before.under_voltage_since_boot;
    run->throttled |= after.throttled_since_boot && !before.throttled_since_boot;
    return 0;
}
