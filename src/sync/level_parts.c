/* The plain data of a levelling. */
#include "bootshift/sync/level.h"

struct level_partition *level_add(struct level *level, const struct partition *from,
                                  const struct partition *to)
{
    struct level_partition *partition = LIST_APPEND(&level->partitions);
    partition->from = from;
    partition->to = to;
    return partition;
}

void level_free(struct level *level)
{
    FOR_EACH (partition, &level->partitions) {
        strings_free(&partition->spared);
        fat_changes_free(&partition->changes);
    }
    free_pointer(&level->partitions.items);
    level->partitions.count = 0;
}

void level_ending_free(struct level_ending *ending)
{
    edits_free(&ending->edits);
    lineage_free(&ending->lineage);
}
