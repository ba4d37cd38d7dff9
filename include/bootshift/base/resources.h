/* How much of the machine a job may take. */
#pragma once

#include <stdint.h>

/* What programs can have without swapping. Follows --sysroot, where that tree tells. */
uint64_t memory_available(void);
/* One for each processor, up to four. */
unsigned worker_count(void);
