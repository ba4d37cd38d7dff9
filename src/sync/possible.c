/* Knowing beforehand that a file sync will be able to run. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/sync/file_sync.h"

/* All of it is read from a card at shutdown, which systemd cuts short after half an hour. */
#define BLOCKS_LIMIT (8 * GIB)

int file_sync_check_possible(const struct file_sync *file_sync, const char *otherwise)
{
    uint64_t blocks = 0;
    FOR_EACH (partition, &file_sync->partitions) {
        const struct partition *from = partition->from;
        const struct filesystem *filesystem = filesystem_find(from->fs.type);
        struct files_inspection found;
        blocks += filesystem ? 0 : from->size;
        if (blocks > BLOCKS_LIMIT)
            return with_remedy(
                refuse(
                    "partition %u holds %s, which can only be compared block by block, and more than %s of "
                    "that would take too long at shutdown",
                    from->number, *from->fs.type ? from->fs.type : "unknown data",
                    format_size(BLOCKS_LIMIT).text),
                "Leave it out of the migration with --skip %u, %s.", from->number, otherwise);
        if (!filesystem || !filesystem->holds_tree || file_sync_continues(file_sync, partition))
            continue;
        TRY(with_remedy(copy_files_check_kernel(), "Use another kernel, %s.", otherwise));
        int status = copy_files_inspect_partition(file_sync->source, from, partition->excludes, &found);
        if (status == ERROR_REFUSED)
            return with_remedy(status, "Move it off %s first, %s.", file_sync->source->path, otherwise);
        TRY(status);
    }
    return 0;
}
