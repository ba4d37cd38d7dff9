/* The kernel's count of a block device's writes. */
#pragma once

#include "bootshift/base/memory.h"

#include <sys/types.h>

/* Sectors written or discarded. Kept to 32 bits, where a 32-bit kernel's counter wraps. */
int write_counter_read(dev_t device, uint32_t *sectors);
/* Without the disk's iostats, that count stands still. */
bool write_counter_counts(dev_t disk);
