/* Where a partition's filesystem is read and written. */
#pragma once

#include "bootshift/disk/table.h"

/* A partition's bytes, on whichever medium reaches them. */
struct region {
    const struct medium *medium;
    uint64_t start;
    uint64_t size;
};

/* Those of its filesystem: in an encrypted partition, the plaintext, which lasts while `medium` is open. */
struct region region_of(const struct medium *medium, const struct partition *partition);
/* Says why that region could not be reached. An unclaimed medium needs it before a write to the region. */
int partition_reach(const struct medium *medium, const struct partition *partition, bool will_write);
