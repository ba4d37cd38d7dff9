/* Each kind's find_free(). */
#pragma once

#include "bootshift/fs/filesystem.h"

free_finder ext_find_free, xfs_find_free, btrfs_find_free, f2fs_find_free;
/* For a kind whose map() leaves out nothing that is in use. */
free_finder find_free_by_map;
