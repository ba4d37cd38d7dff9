#include "copy/blocks/source_read.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <string.h>

#define TRIES_A_SECTOR 3

static int narrow_down(const struct region *from, char *data, size_t size, uint64_t offset,
                       struct extents *unreadable, uint64_t reported_at)
{
    size_t sector = from->medium->sector_size;
    for (int tries = size > sector ? 1 : TRIES_A_SECTOR; tries > 0; tries--)
        if (medium_read(from->medium, data, size, from->start + offset) == 0)
            return 0;
    TRY(interrupt_check());
    if (size <= sector) {
        memset(data, 0, size);
        extents_add(unreadable, reported_at, size);
        return 0;
    }
    size_t half = (size_t)round_up(size / 2, sector);
    TRY(narrow_down(from, data, half, offset, unreadable, reported_at));
    return narrow_down(from, data + half, size - half, offset + half, unreadable, reported_at + half);
}

int source_reread(const struct region *from, void *data, size_t size, uint64_t offset,
                  struct extents *unreadable, uint64_t reported_at)
{
    struct fs_reader reader = region_reader(from);
    if (!unreadable)
        return reader.read(reader.context, data, size, offset);
    /* Going on without the card would fill the copy with zeros. */
    char first[512];
    if (medium_read(from->medium, first, sizeof(first), from->medium->sound_sector) < 0)
        return with_remedy(fail("%s has stopped answering", from->medium->path),
                           "Plug it in again, and add --resume.");
    return narrow_down(from, data, size, offset, unreadable, reported_at);
}
