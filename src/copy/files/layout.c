#include "copy/files/layout.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/units.h"
#include "copy/files/attributes.h"

#include <errno.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <xxhash.h>

#define EXTENTS_A_CALL 64
#define PLAIN_EXTENT (FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_MERGED | FIEMAP_EXTENT_SHARED)

static void add_piece(struct layout *out, uint64_t file_size, struct piece piece, bool is_reserved)
{
    if (piece.offset >= file_size)
        return;
    piece.size = min_u64(piece.size, file_size - piece.offset);
    if (is_reserved)
        extents_add(&out->reserved, piece.offset, piece.size);
    else
        *LIST_APPEND(&out->pieces) = piece;
}

static int read_by_fiemap(int fd, uint64_t size, struct layout *out)
{
    AUTO_FREE struct fiemap *map = xalloc(sizeof(*map) + EXTENTS_A_CALL * sizeof(map->fm_extents[0]));
    for (uint64_t next = 0; next < size;) {
        *map = (struct fiemap){.fm_start = next, .fm_length = size - next, .fm_extent_count = EXTENTS_A_CALL};
        if (ioctl(fd, FS_IOC_FIEMAP, map) < 0)
            return errno == EOPNOTSUPP ? 0 : -1;
        for (const struct fiemap_extent *at = map->fm_extents; at < map->fm_extents + map->fm_mapped_extents;
             at++) {
            uint32_t unusual = at->fe_flags & ~(uint32_t)PLAIN_EXTENT;
            if (at->fe_logical >= next && (!unusual || unusual == FIEMAP_EXTENT_UNWRITTEN))
                add_piece(out, size, (struct piece){at->fe_logical, at->fe_length, at->fe_physical}, unusual);
            out->is_shared |= (at->fe_flags & FIEMAP_EXTENT_SHARED) != 0;
            next = max_u64(next, at->fe_logical + at->fe_length);
        }
        if (map->fm_mapped_extents < EXTENTS_A_CALL)
            break;
    }
    return 0;
}

#define FIELD(item, name) get_le((item) + offsetof(struct btrfs_file_extent_item, name), 8)

static int read_from_btrfs(int fd, const struct stat *found, struct layout *out)
{
    struct btrfs_ioctl_search_args search = {.key = {.min_objectid = found->st_ino,
                                                     .max_objectid = found->st_ino,
                                                     .min_type = BTRFS_EXTENT_DATA_KEY,
                                                     .max_type = BTRFS_EXTENT_DATA_KEY,
                                                     .max_offset = UINT64_MAX,
                                                     .max_transid = UINT64_MAX}};
    out->is_shared = true; /* or it may be, after the next snapshot */
    do {
        search.key.nr_items = UINT32_MAX;
        if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0)
            return -1;
        const char *item = search.buf;
        for (uint32_t i = 0; i < search.key.nr_items; i++) {
            struct btrfs_ioctl_search_header head;
            memcpy(&head, item, sizeof(head));
            item += sizeof(head);
            int type = (uint8_t)item[offsetof(struct btrfs_file_extent_item, type)];
            if (type != BTRFS_FILE_EXTENT_INLINE && FIELD(item, disk_bytenr)) {
                uint64_t extent = hash_numbers(FIELD(item, generation), FIELD(item, disk_bytenr));
                add_piece(out, (uint64_t)found->st_size,
                          (struct piece){head.offset, FIELD(item, num_bytes), extent + FIELD(item, offset)},
                          type == BTRFS_FILE_EXTENT_PREALLOC);
            }
            item += head.len;
            search.key.min_offset = head.offset + 1;
        }
    } while (search.key.nr_items);
    return 0;
}

int layout_read(const struct tree *tree, int fd, const struct stat *found, struct layout *out)
{
    return tree->kind->never_overwrites ? read_from_btrfs(fd, found, out)
                                        : read_by_fiemap(fd, (uint64_t)found->st_size, out);
}

void layout_free(struct layout *layout)
{
    free(layout->pieces.items);
    extents_free(&layout->reserved);
}

uint64_t layout_hash(const struct layout *layout, const struct stat *found)
{
    return hash_numbers(XXH3_64bits(layout->pieces.items, layout->pieces.count * sizeof(struct piece)),
                        (uint64_t)found->st_size);
}

int data_ranges_read(int fd, uint64_t size, struct extents *out)
{
    for (off_t end = 0; (uint64_t)end < size;) {
        off_t start = lseek(fd, end, SEEK_DATA);
        if (start < 0 || (end = lseek(fd, start, SEEK_HOLE)) < 0)
            return errno == ENXIO ? 0 : -1;
        if ((uint64_t)start < size)
            extents_add(out, (uint64_t)start, min_u64((uint64_t)end, size) - (uint64_t)start);
    }
    return 0;
}

void pieces_in_common(const struct pieces *a, const struct pieces *b, struct extents *out)
{
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        const struct piece *first = &a->items[i], *second = &b->items[j];
        uint64_t start = max_u64(first->offset, second->offset);
        uint64_t end = min_u64(first->offset + first->size, second->offset + second->size);
        if (start < end && first->address - first->offset == second->address - second->offset)
            extents_add(out, start, end - start);
        if (first->offset + first->size == end)
            i++;
        else
            j++;
    }
}

void pieces_drop_addresses(struct pieces *pieces, struct extents *addresses)
{
    struct pieces rest = {0};
    FOR_EACH (piece, pieces) {
        uint64_t at = piece->address, end = at + piece->size;
        for (size_t i = extents_first_past(addresses, at); at < end; i++) {
            struct extent gone = i < addresses->count ? addresses->items[i] : (struct extent){end, end};
            if (gone.start > at)
                *LIST_APPEND(&rest) =
                    (struct piece){piece->offset + at - piece->address, min_u64(gone.start, end) - at, at};
            at = gone.end;
        }
    }
    free(pieces->items);
    *pieces = rest;
}
