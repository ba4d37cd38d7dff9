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

static int discard_range(const struct medium *medium, struct extent whole)
{
    for (uint64_t start = whole.start; start < whole.end; start += STEP) {
        uint64_t range[] = {start, min_u64(STEP, whole.end - start)};
        TRY(interrupt_check());
        writing_begins();
        if (medium->is_image)
            TRY(medium_punch_hole(medium, range[0], range[1]));
        else if (ioctl(medium->fd, BLKDISCARD, range) < 0)
            return fail_errno("cannot discard %s", medium->path);
        progress_advance(start + range[1] - whole.start, whole.end - whole.start);
    }
    return 0;
}

int discard_all(const struct medium *medium)
{
    if (!medium->fence.is_up)
        TRY(discard_range(medium, (struct extent){0, medium->size}));
    FOR_EACH (range, &medium->fence)
        TRY(discard_range(medium, *range));
    return medium_flush(medium);
}
