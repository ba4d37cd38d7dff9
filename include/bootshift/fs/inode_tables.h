/*
 * The inodes of a mounted filesystem, read from its device. The device's cache is the filesystem's own, so
 * they are as new as the kernel's. Both return false where that cannot be done, and a walk must.
 */
#pragma once

#include "bootshift/fs/filesystem.h"

/* Without `choice`, all of them. Some may have been visited even if it fails. */
bool inode_tables_read(const struct filesystem *kind, const char *node, const struct inode_choice *choice,
                       inode_visitor *visit, void *context);
bool inode_tables_number(const struct filesystem *kind, const char *node, struct extents *numbers);
/* Of that device, through its cache. Close `fd`. If it cannot be opened, every read fails. */
struct fs_reader cached_reader(const char *node, int *fd);
