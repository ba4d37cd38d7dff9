/* Knowing beforehand that a file sync will be able to run. */
#include "bootshift/base/error.h"
#include "bootshift/sync/file_sync.h"

int file_sync_check_possible(const struct file_sync *file_sync, const char *otherwise)
{
    FOR_EACH (partition, &file_sync->partitions) {
        const struct partition *from = partition->from;
        const struct filesystem *filesystem = filesystem_find(from->fs.type);
        struct files_inspection found;
        if (!filesystem || !filesystem->holds_tree)
            continue;
        TRY(with_remedy(copy_files_check_kernel(), "Use another kernel, %s.", otherwise));
        int status = copy_files_inspect_partition(file_sync->source, from, partition->excludes, &found);
        if (status == ERROR_REFUSED)
            return with_remedy(status, "Move it off %s first, %s.", file_sync->source->path, otherwise);
        TRY(status);
    }
    return 0;
}
