#include "copy/counters.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

#define SECTORS_WRITTEN 6
#define SECTORS_DISCARDED 13 /* before Linux 4.18 they count as written */

bool write_counter_counts(dev_t disk)
{
    uint64_t counts = 0;
    kernel_read_number(&counts, "/sys/dev/block/%u:%u/queue/iostats", major(disk), minor(disk));
    return counts;
}

int write_counter_read(dev_t device, uint32_t *sectors)
{
    AUTO_FREE char *line = kernel_read("/sys/dev/block/%u:%u/stat", major(device), minor(device));
    if (!line)
        return fail("the source has gone");
    char *rest = line;
    *sectors = 0;
    for (int field = 0; field <= SECTORS_DISCARDED; field++) {
        uint32_t value = (uint32_t)strtoull(rest, &rest, 10);
        *sectors += field == SECTORS_WRITTEN || field == SECTORS_DISCARDED ? value : 0;
    }
    return 0;
}
