/* Finding the ranges of a filesystem that matter, and pumping them. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"

struct region copy_target(const struct partition_copy *copy)
{
    return region_of(copy->target, copy->to);
}

int copy_map(const struct partition_copy *copy, const struct fs_reader *reader, bool settled,
             struct fs_map *out)
{
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    if (!copy->whole)
        return filesystem->map(reader, settled, out);
    extents_add(&out->needed, 0, min_u64(reader->size, partition_content_size(copy->to)));
    return 0;
}

int copy_open_pump(struct partition_copy *copy, struct pump **out)
{
    return pump_open(&(struct pump_options){copy_target(copy).medium, copy->compare,
                                            copy->rescue ? &copy->unreadable : NULL, copy->totals},
                     out);
}

static void fit_ranges(const struct partition_copy *copy, const struct region *from, struct fs_map *map,
                       struct extents *ranges)
{
    extents_bridge(ranges, copy->rescue ? 0 : CHEAP_GAP);
    extents_subtract(ranges, &map->zeroed);
    extents_clip(ranges, 0, min_u64(from->size, partition_content_size(copy->to)));
}

int copy_ranges(const struct partition_copy *copy, struct pump *pump, const struct region *from,
                struct fs_map *map, struct extents *ranges)
{
    fit_ranges(copy, from, map, ranges);
    TRY(pump_copy(pump, from, copy_target(copy).start, ranges));
    return pump_drain(pump);
}

struct lookout {
    const struct filesystem *filesystem;
    const struct fs_map *map;
    struct extents *files;
};

static void look_for_large_files(void *context, const char *data, size_t size, uint64_t offset)
{
    const struct lookout *lookout = context;
    lookout->filesystem->spot_large_files(lookout->map, data, size, offset, lookout->files);
}

/* The inode tables go first, and are looked through on their way, so that the card reads them only once. */
static int copy_inode_tables(const struct partition_copy *copy, struct pump *pump, const struct region *from,
                             struct fs_map *map, struct extents *ranges, struct extents *idle_files)
{
    AUTO(extents_free) struct extents idle = {0};
    struct lookout lookout = {filesystem_find(copy->from->fs.type), map, idle_files};
    struct fs_reader reader = region_reader(from);
    extents_clip(&map->inode_tables, 0, min_u64(from->size, partition_content_size(copy->to)));
    extents_unite(ranges, &map->inode_tables);
    TRY(pump_copy_watched(pump, from, copy_target(copy).start, &map->inode_tables, look_for_large_files,
                          &lookout));
    lookout.filesystem->find_idle(&reader, idle_files, &idle);
    extents_subtract(&idle, &map->inode_tables);
    extents_subtract(ranges, &idle);
    copy->totals->expected += extents_size(ranges) - min_u64(copy->facts->needed, copy->totals->expected);
    return 0;
}

int copy_first_ranges(const struct partition_copy *copy, struct pump *pump, const struct region *from,
                      struct fs_map *map, struct extents *ranges, struct extents *idle_files)
{
    AUTO(extents_free) struct extents stale = {0};
    AUTO(extents_free) struct extents rest = {0};
    fit_ranges(copy, from, map, ranges);
    /* A dying card's inodes are not believed. */
    if (copy->rescue)
        extents_free(&map->inode_tables);
    if (map->inode_tables.count)
        TRY(copy_inode_tables(copy, pump, from, map, ranges, idle_files));
    /* RAID, ZFS and btrfs keep signatures near a partition's ends, where the copy may have free blocks. */
    uint64_t edge = min_u64(MIB, partition_content_size(copy->to));
    extents_add(&stale, 0, edge);
    extents_add(&stale, partition_content_size(copy->to) - edge, edge);
    extents_unite(&stale, &map->zeroed);
    extents_subtract(&stale, ranges);
    pump_zero(pump, copy_target(copy).start, &stale);
    extents_unite(&rest, ranges);
    extents_subtract(&rest, &map->inode_tables);
    TRY(pump_copy(pump, from, copy_target(copy).start, &rest));
    return pump_drain(pump);
}
