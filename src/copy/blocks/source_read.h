/* Reading from a card that has just failed a read. */
#pragma once

#include "bootshift/fs/filesystem.h"

/*
 * Tries once more, and fails with a pointer to --rescue. With `unreadable` it narrows down to the sector
 * instead, zeroes what stays unreadable, and adds those ranges, counted from `reported_at`.
 */
int source_reread(const struct region *from, void *data, size_t size, uint64_t offset,
                  struct extents *unreadable, uint64_t reported_at);
