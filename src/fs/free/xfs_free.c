/* The free blocks of XFS, as the kernel lists them since Linux 4.12. */
#include "bootshift/base/error.h"
#include "bootshift/fs/mount.h"
#include "fs/free/finders.h"

#include <fcntl.h>
#include <linux/fsmap.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define RECORDS 1024

static int list_free(const char *top, struct extents *out)
{
    AUTO_CLOSE int fd = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct fsmap_head *query = xalloc(fsmap_sizeof(RECORDS));
    struct stat found;
    if (fd < 0 || fstat(fd, &found) < 0)
        return fail_errno("cannot open the XFS filesystem");
    query->fmh_count = RECORDS;
    query->fmh_keys[1] = (struct fsmap){.fmr_device = UINT32_MAX,
                                        .fmr_flags = UINT32_MAX,
                                        .fmr_physical = UINT64_MAX,
                                        .fmr_owner = UINT64_MAX,
                                        .fmr_offset = UINT64_MAX};
    for (;; fsmap_advance(query)) {
        if (ioctl(fd, FS_IOC_GETFSMAP, query) < 0)
            return fail_errno("cannot list the free blocks of XFS");
        for (size_t i = 0; i < query->fmh_entries; i++) {
            const struct fsmap *record = &query->fmh_recs[i];
            if (record->fmr_device == found.st_dev && record->fmr_flags & FMR_OF_SPECIAL_OWNER &&
                record->fmr_owner == FMR_OWN_FREE)
                extents_add(out, record->fmr_physical, record->fmr_length);
        }
        if (!query->fmh_entries || query->fmh_recs[query->fmh_entries - 1].fmr_flags & FMR_OF_LAST)
            return 0;
    }
}

int xfs_find_free(const struct medium *medium, const struct partition *partition, struct free_space *out)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    TRY(private_mount_open(medium, partition, false, NULL, &mount));
    TRY(list_free(mount.path, &out->unused));
    return private_mount_close(&mount);
}
