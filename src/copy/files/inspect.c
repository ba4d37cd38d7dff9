/* Looking over a source before its files are copied: how much is selected, and whether it can all be kept. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/mount.h"
#include "copy/files/attributes.h"
#include "copy/files/left_out.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

struct inspection {
    struct tree tree;
    struct selection *selection;
    struct files_inspection *out;
};

static bool starts_compressed(int fd)
{
    AUTO_FREE struct fiemap *map = xalloc(sizeof(*map) + sizeof(map->fm_extents[0]));
    *map = (struct fiemap){.fm_length = FIEMAP_MAX_OFFSET, .fm_extent_count = 1};
    return ioctl(fd, FS_IOC_FIEMAP, map) == 0 && map->fm_mapped_extents &&
           map->fm_extents[0].fe_flags & FIEMAP_EXTENT_ENCODED;
}

static int inspect(void *context, const struct visit *visit)
{
    struct inspection *inspection = context;
    const struct stat *found = &visit->found;
    bool is_directory = S_ISDIR(found->st_mode);
    if (selection_skips(inspection->selection, visit->path, is_directory))
        return 1;
    if (id_is_subvolume(&inspection->tree, visit->id))
        selection_add_subvolume(inspection->selection, visit->path);
    inspection->out->bytes +=
        (uint64_t)found->st_blocks * 512 / (is_directory || !found->st_nlink ? 1 : found->st_nlink);
    inspection->out->count++;
    if (!is_directory && !S_ISREG(found->st_mode))
        return 0;
    AUTO_CLOSE int fd = openat(visit->directory, visit->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (inspection->tree.kind->compresses && !inspection->out->is_compressed && !is_directory &&
        found->st_size > 4096)
        inspection->out->is_compressed = starts_compressed(fd);
    return flags_check_portable(flags_of(fd), visit->path);
}

int copy_files_check_kernel(void)
{
    /* Any other error is about the empty handle. */
    AUTO_CLOSE int fd = open_by_handle_at(AT_FDCWD, &(struct file_handle){0}, O_PATH | O_CLOEXEC);
    if (fd >= 0 || errno != ENOSYS)
        return 0;
    return with_remedy(
        refuse("this kernel was built without CONFIG_FHANDLE, which a copy file by file needs"),
        "Use another kernel, or copy the disk on another computer.");
}

static int inspect_below(const char *top, const char *disk, const char *path, struct selection *selection,
                         struct files_inspection *out)
{
    struct inspection inspection = {.selection = selection, .out = out};
    struct handle start;
    *out = (struct files_inspection){0};
    TRY(copy_files_check_kernel());
    int status = tree_open(top, disk, &inspection.tree);
    /* The walk would pass over all that it cannot open. */
    if (status == 0 && handle_stat(&inspection.tree, inspection.tree.top, &(struct stat){0}) < 0)
        status = fail_errno("cannot reach the files of %s", disk);
    if (status == 0 && (status = directory_reach(&inspection.tree, path, &start)) > 0)
        status = inodes_walk_below(&inspection.tree, start, path, true, inspect, &inspection);
    tree_close(&inspection.tree);
    return status;
}

int copy_files_inspect(const char *top, const char *disk, struct selection *selection,
                       struct files_inspection *out)
{
    return inspect_below(top, disk, "", selection, out);
}

int copy_files_inspect_part(const char *top, const char *disk, const struct part *part,
                            const struct strings *excludes, struct files_inspection *out)
{
    AUTO(strings_free) struct strings spared = {0};
    AUTO(selection_free) struct selection selection = {.excludes = excludes, .spared = &spared};
    AUTO(part_free) struct part own = {0};
    AUTO(tree_close) struct tree source = {0};
    TRY(copy_files_check_kernel());
    TRY(tree_open(top, disk, &source));
    TRY(part_check_covers(&source, part, excludes));
    part_copy(part, &own);
    if (part->converts)
        part_leave_snapshots(&own, top, part->from_path);
    FOR_EACH (hole, &own.holes)
        strings_format(&spared, "%s%s", part->from_path, *hole);
    selection_narrow(&selection, part->from_path, part->directory);
    *out = (struct files_inspection){0};
    return !streq(part->directory, "/") && patterns_hide(excludes, part->directory, true)
               ? 0
               : inspect_below(top, disk, part->from_path, &selection, out);
}

int copy_files_inspect_partition(const struct medium *source, const struct partition *partition,
                                 const struct strings *excludes, struct files_inspection *out)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    AUTO(selection_free) struct selection selection = {.excludes = excludes};
    TRY(private_mount_open(source, partition, false, NULL, &mount));
    if (filesystem->warm)
        filesystem->warm(mount.node); /* only for speed */
    return with_context(copy_files_inspect(mount.path, source->path, &selection, out), "partition %u",
                        partition->number);
}
