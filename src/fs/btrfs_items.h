/* The items of a mounted btrfs's trees, as the kernel gives them. */
#pragma once

#include "bootshift/fs/filesystem.h"

#include <linux/btrfs.h>

typedef int item_visitor(void *context, const struct btrfs_ioctl_search_header *item, const char *data);

/* Returns 1, or 0 if there is no such tree. */
int btrfs_walk_items(int top, uint64_t tree, item_visitor *visit, void *context);
bool btrfs_ask_inodes(int top, uint64_t subvolume, inode_visitor *visit, void *context);
