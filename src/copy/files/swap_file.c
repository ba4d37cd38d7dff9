#include "copy/files/swap_file.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define HEADER ((size_t)(64 * KIB)) /* the largest page */
#define EXTENTS_A_CALL 256

bool swap_file_is(const char *path, const struct stat *found)
{
    if (!S_ISREG(found->st_mode) || found->st_uid != 0 || (uint64_t)found->st_size < MIB ||
        found->st_size % 4096)
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    for (size_t page = 4096; fd >= 0 && page <= HEADER; page *= 4) {
        char signature[10];
        if (read_exactly(fd, signature, sizeof(signature), page - sizeof(signature), path) == 0 &&
            memcmp(signature, "SWAPSPACE2", sizeof(signature)) == 0)
            return true;
    }
    return false;
}

int swap_file_recreate(const char *from, const char *to)
{
    const char *name = path_name(from);
    AUTO_CLOSE int source = open(from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *header = xalloc(HEADER);
    AUTO_FREE char *parent = path_parent(to);
    struct stat model, directory;
    if (source < 0 && errno == ENOENT)
        return 0;
    if (source < 0 || fstat(source, &model) < 0 || stat(parent, &directory) < 0)
        return fail_errno("cannot examine the swap file %s", name);
    TRY(read_exactly(source, header, HEADER, 0, name));

    AUTO_CLOSE int fd =
        unlink(to) < 0 && errno != ENOENT ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("cannot create the swap file %s", name);
    int flags = 0;
    if (ioctl(source, FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_NOCOW_FL) &&
        ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_NOCOW_FL}) < 0)
        return fail_errno("cannot turn copy-on-write off for the swap file %s", name);
    if ((errno = posix_fallocate(fd, 0, model.st_size)))
        return fail_errno("cannot allocate the swap file %s", name);
    TRY(write_exactly(fd, header, HEADER, 0, name));
    if (fchown(fd, model.st_uid, model.st_gid) < 0 || fchmod(fd, model.st_mode & 07777) < 0 ||
        futimens(fd, (struct timespec[]){model.st_atim, model.st_mtim}) < 0 ||
        utimensat(AT_FDCWD, parent, (struct timespec[]){directory.st_atim, directory.st_mtim}, 0) < 0)
        return fail_errno("cannot set the attributes of the swap file %s", name);
    return close_written(&fd, name);
}

static int add_body(int fd, const char *path, struct extents *out)
{
    AUTO_FREE struct fiemap *map = xalloc(sizeof(*map) + EXTENTS_A_CALL * sizeof(map->fm_extents[0]));
    for (uint64_t next = HEADER;;) {
        *map = (struct fiemap){
            .fm_start = next, .fm_length = FIEMAP_MAX_OFFSET - next, .fm_extent_count = EXTENTS_A_CALL};
        if (ioctl(fd, FS_IOC_FIEMAP, map) < 0)
            return fail_errno("cannot locate the swap file %s", path);
        if (map->fm_mapped_extents == 0)
            return 0;
        for (const struct fiemap_extent *piece = map->fm_extents;
             piece < map->fm_extents + map->fm_mapped_extents; piece++) {
            uint64_t skip =
                piece->fe_logical < HEADER ? min_u64(HEADER - piece->fe_logical, piece->fe_length) : 0;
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
