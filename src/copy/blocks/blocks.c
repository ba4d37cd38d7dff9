/* Copying a filesystem's used blocks. */
#include "bootshift/base/error.h"
#include "bootshift/copy/partition.h"

static int copy_still_blocks(struct partition_copy *copy, const struct source_access *access)
{
    struct fs_reader reader = region_reader(&access->region);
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
    return copy_first_ranges(copy, pump, &access->region, &map, &map.needed, &idle_files);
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
