#include "bootshift/disk/discard.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#define STEP (4 * GIB) /* so that Ctrl-C is heard */

int discard_check(const struct medium *medium)
{
    uint64_t most = 0;
    if (medium->is_image ||
        (kernel_read_number(&most, "/sys/block/%s/queue/discard_max_bytes", medium->drive.name) && most))
        return 0;
    return with_remedy(refuse("%s does not take discards", medium->path),
                       "Wipe without --discard. For a USB bridge, see 'bootshift tune trim'.");
}

int discard_all(const struct medium *medium)
{
    for (uint64_t start = 0; start < medium->size; start += STEP) {
        uint64_t range[] = {start, min_u64(STEP, medium->size - start)};
        TRY(interrupt_check());
        writing_begins();
        if (medium->is_image ? fallocate(medium->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                         (off_t)range[0], (off_t)range[1]) < 0
                             : ioctl(medium->fd, BLKDISCARD, range) < 0)
            return fail_errno("cannot discard %s", medium->path);
        progress_advance(start + range[1], medium->size);
    }
    return medium_flush(medium);
}
