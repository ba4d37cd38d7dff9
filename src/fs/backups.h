/* The spare superblocks of each kind of filesystem. */
#pragma once

#include "bootshift/disk/table_write.h"
#include "bootshift/fs/filesystem.h"

/* Each looks into a partition that has no filesystem to show. If it finds a backup, it adds what would mend
 * the partition, and returns true. What cannot be read is passed over. */
typedef bool backup_finder(const struct region *region, struct patches *mends);
backup_finder ext_find_backup, fat_find_backup, btrfs_find_backup;

/* `offset` counts from the start of the region. */
void mend_add(struct patches *mends, const struct region *region, uint64_t offset, const void *data,
              size_t size);
