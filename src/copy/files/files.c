/* Copying a filesystem file by file into a new one, where its blocks would not do. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/tree_sync.h"
#include "bootshift/fs/mount.h"
#include "copy/freeze.h"

#include <string.h>

#define REHEARSAL_LIMIT 8
#define LONGEST_FREEZE_SECONDS 30.0 /* as rehearsed; a longer one is not begun */

static int frozen_pass(void *context)
{
    struct tree_sync *sync = context;
    sync->copy->instant = epoch_nanoseconds();
    TRY(tree_sync_pass(sync, true));
    return 1;
}

/* Passes get shorter as the copy catches up. Once they stop doing so, the next one runs frozen. */
static int sync_live(struct tree_sync *sync, const struct source_access *access)
{
    AUTO(freezer_stop) struct freezer freezer = {0};

    TRY(freezer_start(sync->from, &freezer));
    double previous = monotonic_seconds();
    TRY(tree_sync_pass(sync, false));
    previous = monotonic_seconds() - previous;
    TRY(copy_enter_last_round(sync->copy));
    for (int rehearsals = 0; rehearsals < REHEARSAL_LIMIT; rehearsals++) {
        double started = monotonic_seconds();

        TRY(tree_sync_pass(sync, false));
        double seconds = monotonic_seconds() - started;
        bool shrinking = seconds > 2 && seconds < previous / 2;
        previous = seconds;
        progress_detail("a pass now takes %s", format_duration(seconds).text);
        if (!shrinking && seconds <= LONGEST_FREEZE_SECONDS &&
            TRY(freezer_hold(&freezer, 2 * seconds + 5, frozen_pass, sync))) {
            sync->copy->consistency = CONSISTENCY_FILES;
            sync->copy->freeze_seconds = freezer.longest_seconds;
            return 0;
        }
    }
    return copy_outrun(sync->copy, access);
}

static int make_filesystem(const struct partition_copy *copy, const struct source_access *access)
{
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    return filesystem->make(
        &(struct fs_make){access->site, site_of(copy->target, copy->to), &copy->to->fs, copy->facts});
}

/* The copy must compress as the source does, or it may not fit. */
static char *target_options(const struct partition_copy *copy, const struct source_access *access)
{
    const char *compression = access->mount && streq(copy->from->fs.type, "btrfs")
                                  ? strstr(access->mount->options, "compress")
                                  : NULL;
    if (streq(copy->from->fs.type, "xfs"))
        return xstrdup("nouuid"); /* for --keep-ids */
    return compression ? xstrndup(compression, strcspn(compression, ",")) : NULL;
}

struct warming {
    const struct filesystem *filesystem;
    const char *node;
};

static int warm(void *context)
{
    const struct warming *warming = context;
    return warming->filesystem->warm(warming->node);
}

/* Only for speed: whatever fails here fails again in rsync, which names the file. */
static void warm_both(const struct partition_copy *copy, const char *source_node, const char *target_node)
{
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    struct warming source = {filesystem, source_node}, target = {filesystem, target_node};
    AUTO(task_release) struct task beside = {0};
    if (!filesystem->warm || copy->rescue)
        return;
    if (copy->reuse)
        task_start(&beside, warm, &target);
    warm(&source);
}

static int copy_tree(struct partition_copy *copy, const struct source_access *access)
{
    bool is_btrfs = streq(copy->from->fs.type, "btrfs");
    AUTO(private_mount_release) struct private_mount source = PRIVATE_MOUNT_CLOSED;
    AUTO(private_mount_release) struct private_mount target = PRIVATE_MOUNT_CLOSED;
    AUTO_FREE char *options = target_options(copy, access);
    if (!copy->reuse)
        TRY(make_filesystem(copy, access));
    TRY(private_mount_open(copy->source, copy->from, is_btrfs && copy->was_mounted && !copy->rescue, NULL,
                           &source));
    TRY(private_mount_open(copy->target, copy->to, true, options, &target));
    warm_both(copy, source.node, target.node);
    if (is_btrfs) {
        TRY(copy_subvolumes(copy, source.writable, source.path, target.path));
    } else {
        AUTO(tree_sync_free) struct tree_sync sync = {.copy = copy, .from = source.path, .to = target.path};
        TRY(copy->was_mounted && !copy->rescue ? sync_live(&sync, access) : tree_sync_pass(&sync, true));
        TRY(tree_sync_finish(&sync));
    }
    return private_mount_close(&target);
}

static int rebuild_fat(struct partition_copy *copy, const struct source_access *access)
{
    TRY(make_filesystem(copy, access));
    return copy_fat_files(copy, &access->site);
}

int copy_files(struct partition_copy *copy)
{
    AUTO(source_access_close) struct source_access access = {0};
    TRY(source_access_open(copy->source, copy->from, &access));
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    copy->was_mounted = access.mount && access.mount->writable;
    if (filesystem == &filesystem_swap)
        return make_filesystem(copy, &access);
    if (copy->was_mounted && copy->rescue)
        copy->consistency = CONSISTENCY_NONE;
    else if (copy->was_mounted && filesystem->holds_tree)
        return copy_tree(copy, &access);
    return copy_while_quiet(copy, &access, filesystem->holds_tree ? copy_tree : rebuild_fat);
}
