/* The subvolumes of a btrfs filesystem whose top level is mounted. */
#pragma once

#include "bootshift/base/text.h"

#define TOP_LEVEL 5 /* its ID, on every btrfs */
#define SUBVOLUME_TOP_INODE 256

/* Appends their paths from the top level, which `top` is open on. */
int subvolumes_list(int top, struct strings *paths);
/* The same for the read-only ones that were made from another, here or by `btrfs receive`. */
int subvolumes_list_snapshots(int top, struct strings *paths);
/* The default one's path. NULL where that is the top level, or the directory is not on btrfs. */
int subvolumes_default(const char *top, char **path);
/* The path of the one with that ID, or NULL. Free it. */
char *subvolume_with_id(const char *top, uint64_t id);
