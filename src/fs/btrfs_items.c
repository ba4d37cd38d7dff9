#include "fs/btrfs_items.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <linux/btrfs_tree.h>
#include <string.h>
#include <sys/ioctl.h>

#define RESULTS_SIZE (256 * KIB)
#define FIELD(data, name, size) get_le((data) + offsetof(struct btrfs_inode_item, name), size)

int btrfs_walk_items(int top, uint64_t tree, item_visitor *visit, void *context)
{
    AUTO_FREE struct btrfs_ioctl_search_args_v2 *search = xalloc(sizeof(*search) + RESULTS_SIZE);
    search->key = (struct btrfs_ioctl_search_key){.tree_id = tree,
                                                  .max_objectid = UINT64_MAX,
                                                  .max_offset = UINT64_MAX,
                                                  .max_transid = UINT64_MAX,
                                                  .max_type = UINT8_MAX};
    for (;;) {
        struct btrfs_ioctl_search_header item;
        search->key.nr_items = UINT32_MAX;
        search->buf_size = RESULTS_SIZE;
        if (ioctl(top, BTRFS_IOC_TREE_SEARCH_V2, search) < 0)
            return errno == ENOENT ? 0 : fail_errno("cannot read the trees of btrfs");
        if (!search->key.nr_items)
            return 1;
        const char *next = (const char *)search->buf;
        for (uint32_t i = 0; i < search->key.nr_items; i++, next += sizeof(item) + item.len) {
            memcpy(&item, next, sizeof(item));
            TRY(visit(context, &item, next + sizeof(item)));
            search->key.min_objectid = item.objectid;
            search->key.min_offset = item.offset + 1;
            search->key.min_type = item.type + (item.offset == UINT64_MAX);
        }
    }
}

struct asking {
    inode_visitor *visit;
    void *context;
};

static int take_inode(void *context, const struct btrfs_ioctl_search_header *item, const char *data)
{
    const struct asking *asking = context;
    if (item->type != BTRFS_INODE_ITEM_KEY || item->objectid > BTRFS_LAST_FREE_OBJECTID)
        return 0;
    if (item->len < sizeof(struct btrfs_inode_item))
        return fail("an inode of btrfs is cut short");
    const struct stat found = {
        .st_ino = item->objectid,
        .st_mode = (mode_t)FIELD(data, mode, 4),
        .st_nlink = (nlink_t)FIELD(data, nlink, 4),
        .st_size = (off_t)FIELD(data, size, 8),
        .st_ctim = {(time_t)FIELD(data, ctime.sec, 8), (long)FIELD(data, ctime.nsec, 4)},
        .st_mtim = {(time_t)FIELD(data, mtime.sec, 8), (long)FIELD(data, mtime.nsec, 4)}};
    if (found.st_nlink)
        asking->visit(asking->context, &found, FIELD(data, generation, 4));
    return 0;
}

/* A subvolume that has been deleted has none. */
bool btrfs_ask_inodes(int top, uint64_t subvolume, inode_visitor *visit, void *context)
{
    return btrfs_walk_items(top, subvolume, take_inode, &(struct asking){visit, context}) >= 0;
}
