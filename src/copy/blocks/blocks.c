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
    if (copy->divert)
        TRY(journal_empty(copy->divert));
    return pump_open(&(struct pump_options){copy->target, copy->compare,
                                            copy->rescue ? &copy->unreadable : NULL, copy->totals,
                                            copy->divert},
                     out);
}

int copy_ranges(const struct partition_copy *copy, struct pump *pump, const struct site *from,
                struct fs_map *map, struct extents *ranges, bool first)
{
    extents_bridge(ranges, copy->rescue ? 0 : CHEAP_GAP);
    extents_subtract(ranges, &map->zeroed);
    extents_clip(ranges, 0, min_u64(from->size, copy->to->size));
    if (first) {
        /* RAID, ZFS and btrfs keep signatures near a partition's ends, where the copy may have free blocks.
         */
        AUTO(extents_free) struct extents stale = {0};
        uint64_t edge = min_u64(MIB, copy->to->size);
        extents_add(&stale, 0, edge);
        extents_add(&stale, copy->to->size - edge, edge);
        extents_unite(&stale, &map->zeroed);
        extents_subtract(&stale, ranges);
        pump_zero(pump, copy->to->start, &stale);
    }
    TRY(pump_copy(pump, from, copy->to->start, ranges));
    return pump_drain(pump);
}

static int copy_still_blocks(struct partition_copy *copy, const struct source_access *access)
{
    struct fs_reader reader = site_reader(&access->site);
    AUTO(fs_map_free) struct fs_map map = {0};
    AUTO(pump_close) struct pump *pump = NULL;
    int status = copy_map(copy, &reader, copy->consistency != CONSISTENCY_NONE, &map);
    if (status < 0 && copy->rescue) {
        fs_map_free(&map);
        copy->whole = true;
        status = copy_map(copy, &reader, false, &map);
    }
    TRY(status);
    TRY(copy_open_pump(copy, &pump));
    return copy_ranges(copy, pump, &access->site, &map, &map.needed, true);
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
    return copy_while_quiet(copy, &access, copy_still_blocks);
}
