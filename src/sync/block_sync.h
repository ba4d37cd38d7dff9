/* A partition that bootshift cannot look into is brought up to date block by block. */
#pragma once

#include "bootshift/sync/file_sync.h"

bool block_sync_takes(const struct file_sync_partition *partition);
/* Writes what differs: to the target, or to the stage where there is one. */
int block_sync_run(struct file_sync *file_sync, struct file_sync_partition *partition);
/* From the stage. It can be repeated. */
int block_sync_commit(const struct file_sync *file_sync, const struct file_sync_partition *partition);
