#include "bootshift/fs/free_space.h"

#include "bootshift/base/error.h"
#include "fs/free/finders.h"

void free_space_release(struct free_space *space)
{
    extents_free(&space->unused);
    extents_free(&space->journal);
}

static void add_moved(struct extents *inside, const struct partition *partition, struct extents *out)
{
    extents_clip(inside, 0, partition_content_size(partition));
    FOR_EACH (range, inside)
        extents_add(out, partition->start + partition_header_size(partition) + range->start,
                    range->end - range->start);
}

int free_space_add(const struct medium *medium, const struct partition *partition, struct free_space *space)
{
    AUTO(free_space_release) struct free_space inside = {0};
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    if (!filesystem->find_free)
        return 0;
    TRY(filesystem->find_free(medium, partition, &inside));
    add_moved(&inside.unused, partition, &space->unused);
    add_moved(&inside.journal, partition, &space->journal);
    return 0;
}

int find_free_by_map(const struct medium *medium, const struct partition *partition, struct free_space *out)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct region region = region_of(medium, partition);
    struct fs_reader reader = region_reader(&region);
    AUTO(fs_map_free) struct fs_map map = {0};
    struct fs_facts facts;
    TRY(filesystem->survey(&reader, false, &facts));
    TRY(filesystem->map(&reader, true, &map));
    extents_add(&out->unused, 0, facts.size);
    extents_subtract(&out->unused, &map.needed);
    return 0;
}
