/* Copying a filesystem's used blocks. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"

int copy_map(const struct partition_copy *copy, const struct fs_reader *reader, bool settled,
             struct fs_map *out)
{
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    if (!copy->whole)
        return filesystem->map(reader, settled, out);
    extents_add(&out->needed, 0, min_u64(reader->size, copy->to->size));
    return 0;
}

int copy_open_pump(struct partition_copy *copy, struct pump **out)
{
    return pump_open(&(struct pump_options){copy->target, copy->compare,
                                            copy->rescue ? &copy->unreadable : NULL, copy->totals},
                     out);
}

static void fit_ranges(const struct partition_copy *copy, const struct site *from, struct fs_map *map,
                       struct extents *ranges)
{
    extents_bridge(ranges, copy->rescue ? 0 : CHEAP_GAP);
    extents_subtract(ranges, &map->zeroed);
    extents_clip(ranges, 0, min_u64(from->size, copy->to->size));
}

int copy_ranges(const struct partition_copy *copy, struct pump *pump, const struct site *from,
                struct fs_map *map, struct extents *ranges)
{
    fit_ranges(copy, from, map, ranges);
    TRY(pump_copy(pump, from, copy->to->start, ranges));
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
static int copy_inode_tables(const struct partition_copy *copy, struct pump *pump, const struct site *from,
                             struct fs_map *map, struct extents *ranges, struct extents *idle_files)
{
    AUTO(extents_free) struct extents idle = {0};
    struct lookout lookout = {filesystem_find(copy->from->fs.type), map, idle_files};
    struct fs_reader reader = site_reader(from);
    extents_clip(&map->inode_tables, 0, min_u64(from->size, copy->to->size));
    extents_unite(ranges, &map->inode_tables);
    TRY(pump_copy_watched(pump, from, copy->to->start, &map->inode_tables, look_for_large_files, &lookout));
    lookout.filesystem->find_idle(&reader, idle_files, &idle);
    extents_subtract(&idle, &map->inode_tables);
    extents_subtract(ranges, &idle);
    copy->totals->expected += extents_size(ranges) - min_u64(copy->facts->needed, copy->totals->expected);
    return 0;
}

int copy_first_ranges(const struct partition_copy *copy, struct pump *pump, const struct site *from,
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
    uint64_t edge = min_u64(MIB, copy->to->size);
    extents_add(&stale, 0, edge);
    extents_add(&stale, copy->to->size - edge, edge);
    extents_unite(&stale, &map->zeroed);
    extents_subtract(&stale, ranges);
    pump_zero(pump, copy->to->start, &stale);
    extents_unite(&rest, ranges);
    extents_subtract(&rest, &map->inode_tables);
    TRY(pump_copy(pump, from, copy->to->start, &rest));
    return pump_drain(pump);
}

static int copy_still_blocks(struct partition_copy *copy, const struct source_access *access)
{
    struct fs_reader reader = site_reader(&access->site);
    AUTO(fs_map_free) struct fs_map map = {0};
    AUTO(extents_free) struct extents idle_files = {0};
    AUTO(pump_close) struct pump *pump = NULL;
    int status = copy_map(copy, &reader, copy->consistency != CONSISTENCY_NONE, &map);
    if (status < 0 && copy->rescue) {
        fs_map_free(&map);
        copy->whole = true;
        status = copy_map(copy, &reader, false, &map);
    }
    TRY(status);
    TRY(copy_open_pump(copy, &pump));
    return copy_first_ranges(copy, pump, &access->site, &map, &map.needed, &idle_files);
}

int copy_blocks(struct partition_copy *copy)
{
    AUTO(source_access_close) struct source_access access = {0};
    TRY(source_access_open(copy->source, copy->from, &access));
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    copy->was_mounted = access.mount && access.mount->writable;
    if (copy->was_mounted && copy->rescue)
        copy->consistency = CONSISTENCY_NONE;
    else if (copy->was_mounted && filesystem && filesystem->holds_tree)
        return copy_live_blocks(copy, &access);
    TRY(copy_while_quiet(copy, &access, copy_still_blocks));
    copy->origin.is_damaged = copy->unreadable.count;
    return 0;
}
