#include "copy/files/swap_file.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define EXTENTS_A_CALL 256

bool swap_file_is(int fd, const struct stat *found)
{
    if (!swap_may_be_file(found->st_uid, (uint64_t)found->st_size))
        return false;
    AUTO_FREE char *header = xalloc(SWAP_HEADER_SIZE);
    return pread(fd, header, SWAP_HEADER_SIZE, 0) == SWAP_HEADER_SIZE &&
           swap_fills_file(header, (uint64_t)found->st_size);
}

static int add_body(int fd, const char *path, struct extents *out)
{
    AUTO_FREE struct fiemap *map = xalloc(sizeof(*map) + EXTENTS_A_CALL * sizeof(map->fm_extents[0]));
    for (uint64_t next = SWAP_HEADER_SIZE;;) {
        *map = (struct fiemap){
            .fm_start = next, .fm_length = FIEMAP_MAX_OFFSET - next, .fm_extent_count = EXTENTS_A_CALL};
        if (ioctl(fd, FS_IOC_FIEMAP, map) < 0)
            return fail_errno("cannot locate the swap file %s", path);
        if (map->fm_mapped_extents == 0)
            return 0;
        for (const struct fiemap_extent *piece = map->fm_extents;
             piece < map->fm_extents + map->fm_mapped_extents; piece++) {
            uint64_t skip = piece->fe_logical < SWAP_HEADER_SIZE
                                ? min_u64(SWAP_HEADER_SIZE - piece->fe_logical, piece->fe_length)
                                : 0;
            extents_add(out, piece->fe_physical + skip, piece->fe_length - skip);
            next = piece->fe_logical + piece->fe_length;
        }
    }
}

int swap_file_add_active_bodies(const struct user *mount, struct extents *out)
{
    AUTO(strings_free) struct strings paths = {0};
    active_swap_files(&paths);
    FOR_EACH (path, &paths) {
        AUTO_CLOSE int fd = open(*path, O_RDONLY | O_CLOEXEC);
        struct stat found;
        if (fd >= 0 && fstat(fd, &found) == 0 && found.st_dev == mount->device)
            TRY(add_body(fd, *path, out));
    }
    return 0;
}
