#include "bootshift/base/resources.h"

#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define WORKER_LIMIT 4
#define SMALL_BOARD_MEMORY (256 * MIB)

uint64_t memory_available(void)
{
    static const char title[] = "MemAvailable:";
    AUTO_FREE char *figures = sys_read("/proc/meminfo");
    if (!figures)
        figures = kernel_read("/proc/meminfo");
    const char *line = figures ? strstr(figures, title) : NULL;
    return line ? strtoull(line + strlen(title), NULL, 10) * KIB : SMALL_BOARD_MEMORY;
}

unsigned worker_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return WORKER_LIMIT; /* more than a set can hold */
    return (unsigned)min_u64((uint64_t)CPU_COUNT(&allowed), WORKER_LIMIT);
}
