/* The free blocks of F2FS: the segments in which the kernel counts no valid block. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "fs/free/finders.h"

#include <string.h>

#define LISTING_LIMIT ((size_t)64 * MIB) /* 16 TiB */
#define OPEN_NODE_SEGMENTS 36            /* in a checkpoint */
#define OPEN_DATA_SEGMENTS 84

struct geometry {
    uint64_t segment_size, segment_count, checkpoints, main_area;
};

/* After two lines of heading, a segment is "TYPE|VALID_BLOCKS". */
static int add_empty_segments(const char *node, const struct geometry *geometry, struct extents *out)
{
    AUTO_FREE char *path = xformat("/proc/fs/f2fs/%s/segment_info", path_name(node));
    AUTO(text_free) struct text listing = {0};
    TRY(file_read(path, LISTING_LIMIT, &listing));
    const char *next = strchr(text_string(&listing), ')');
    uint64_t segment = 0;
    for (; next && (next = strchr(next + 1, '|')); segment++)
        if (next[1] == '0')
            extents_add(out, geometry->main_area + segment * geometry->segment_size, geometry->segment_size);
    return segment == geometry->segment_count ? 0 : fail("%s does not list the segments of F2FS", path);
}

/* A mount looks for synced files where the checkpoint stopped writing, though no valid block is there. */
static int remove_open_segments(const struct region *region, const struct geometry *geometry,
                                struct extents *out)
{
    for (uint64_t pack = 0; pack < 2; pack++) {
        uint8_t checkpoint[128];
        TRY(medium_read(region->medium, checkpoint, sizeof(checkpoint),
                        region->start + geometry->checkpoints + pack * geometry->segment_size));
        for (size_t log = 0; log < 6; log++) {
            size_t field = (log < 3 ? OPEN_NODE_SEGMENTS : OPEN_DATA_SEGMENTS) + log % 3 * 4;
            extents_remove(out, geometry->main_area + get_le(checkpoint + field, 4) * geometry->segment_size,
                           geometry->segment_size);
        }
    }
    return 0;
}

int f2fs_find_free(const struct medium *medium, const struct partition *partition, struct free_space *out)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    struct region region = region_of(medium, partition);
    uint8_t super[96];
    TRY(medium_read(region.medium, super, sizeof(super), region.start + 1024));
    uint64_t block = UINT64_C(1) << (get_le(super + 16, 4) & 31);
    const struct geometry geometry = {.segment_size = block << (get_le(super + 20, 4) & 31),
                                      .segment_count = get_le(super + 68, 4),
                                      .checkpoints = get_le(super + 76, 4) * block,
                                      .main_area = get_le(super + 92, 4) * block};
    TRY(private_mount_open(medium, partition, false, NULL, &mount));
    TRY(add_empty_segments(mount.node, &geometry, &out->unused));
    TRY(remove_open_segments(&region, &geometry, &out->unused));
    return private_mount_close(&mount);
}
