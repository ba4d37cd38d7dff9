/* The free blocks of btrfs: all but where its chunk tree puts what its extent tree lists. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "fs/btrfs_items.h"
#include "fs/free/finders.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>

#define SUPERBLOCK (64 * KIB)
/* Not zones, nor the trees that keep account of blocks in other ways. */
#define KNOWN_FEATURES UINT64_C(0x10fff)
#define KNOWN_CHUNK_TYPES (BTRFS_BLOCK_GROUP_TYPE_MASK | BTRFS_BLOCK_GROUP_DUP)

struct account {
    uint64_t node_size;
    struct extents logical, physical; /* in use */
};

static void account_release(struct account *account)
{
    extents_free(&account->logical);
    extents_free(&account->physical);
}

static int add_extent(void *context, const struct btrfs_ioctl_search_header *item, const char *data)
{
    struct account *account = context;
    (void)data;
    if (item->type == BTRFS_EXTENT_ITEM_KEY || item->type == BTRFS_METADATA_ITEM_KEY)
        extents_add(&account->logical, item->objectid,
                    item->type == BTRFS_EXTENT_ITEM_KEY ? item->offset : account->node_size);
    return 0;
}

static int place_chunk(void *context, const struct btrfs_ioctl_search_header *item, const char *data)
{
    struct account *account = context;
    if (item->type != BTRFS_CHUNK_ITEM_KEY)
        return 0;
    if (get_le(data + offsetof(struct btrfs_chunk, type), 8) & ~KNOWN_CHUNK_TYPES)
        return fail("btrfs uses RAID");
    const struct extents *used = &account->logical;
    uint64_t start = item->offset, end = start + get_le(data + offsetof(struct btrfs_chunk, length), 8);
    for (size_t at = offsetof(struct btrfs_chunk, stripe); at < item->len;
         at += sizeof(struct btrfs_stripe)) {
        uint64_t stripe = get_le(data + at + offsetof(struct btrfs_stripe, offset), 8);
        for (size_t i = extents_first_past(&account->logical, start);
             i < used->count && used->items[i].start < end; i++) {
            uint64_t from = max_u64(used->items[i].start, start);
            extents_add(&account->physical, stripe + from - start, min_u64(used->items[i].end, end) - from);
        }
    }
    return 0;
}

static int take_account(const char *top, struct account *account)
{
    AUTO_CLOSE int fd = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open the btrfs filesystem");
    TRY(btrfs_walk_items(fd, BTRFS_EXTENT_TREE_OBJECTID, add_extent, account));
    return TRY(btrfs_walk_items(fd, BTRFS_CHUNK_TREE_OBJECTID, place_chunk, account))
               ? 0
               : fail("btrfs has no chunks");
}

int btrfs_find_free(const struct medium *medium, const struct partition *partition, struct free_space *out)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    uint8_t super[512];
    struct region region = region_of(medium, partition);
    TRY(medium_read(region.medium, super, sizeof(super), region.start + SUPERBLOCK));
    uint64_t bytes_used = get_le(super + 0x78, 8), devices = get_le(super + 0x88, 8);
    if (devices != 1 || get_le(super + 0xbc, 8) & ~KNOWN_FEATURES)
        return fail("btrfs has several devices, or a feature that bootshift does not know");
    AUTO(account_release) struct account account = {.node_size = get_le(super + 0x94, 4)};
    TRY(private_mount_open(medium, partition, false, NULL, &mount));
    TRY(take_account(mount.path, &account));
    if (extents_size(&account.logical) != bytes_used)
        return fail("the used blocks of btrfs do not add up");
    /* The superblock, and its two mirrors. */
    extents_add(&account.physical, 0, MIB);
    extents_add(&account.physical, 64 * MIB, 64 * KIB);
    extents_add(&account.physical, 256 * GIB, 64 * KIB);
    extents_add(&out->unused, 0, get_le(super + 0xd1, 8));
    extents_subtract(&out->unused, &account.physical);
    return private_mount_close(&mount);
}
