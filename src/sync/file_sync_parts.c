/* The plain data of a file sync. */
#include "bootshift/sync/file_sync.h"

struct file_sync_partition *file_sync_add(struct file_sync *file_sync, const struct partition *from,
                                          const struct partition *to)
{
    struct file_sync_partition *partition = LIST_APPEND(&file_sync->partitions);
    partition->from = from;
    partition->to = to;
    return partition;
}

bool file_sync_continues(const struct file_sync *file_sync, const struct file_sync_partition *partition)
{
    return partition > file_sync->partitions.items && partition[-1].from == partition->from;
}

void file_sync_free(struct file_sync *file_sync)
{
    FOR_EACH (partition, &file_sync->partitions) {
        strings_free(&partition->spared);
        part_free(&partition->part);
        fat_changes_free(&partition->changes);
    }
    free_pointer(&file_sync->partitions.items);
    file_sync->partitions.count = 0;
}

void file_sync_ending_free(struct file_sync_ending *ending)
{
    edits_free(&ending->edits);
    lineage_free(&ending->lineage);
}
