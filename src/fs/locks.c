#include "bootshift/fs/locks.h"

#include "bootshift/base/error.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define LOCKS (FS_IMMUTABLE_FL | FS_APPEND_FL)

/* Opening a device node would open the running system's device. */
static int open_plain(const char *path)
{
    struct stat found;
    if (lstat(path, &found) < 0 || !(S_ISREG(found.st_mode) || S_ISDIR(found.st_mode)))
        return -1;
    return open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static int locks_of(const char *path)
{
    /* statx has the same two bits, and costs a quarter as much. Kernels before 4.11 lack it. */
    struct statx found;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &found) == 0 &&
        (found.stx_attributes_mask & LOCKS) == LOCKS)
        return (int)(found.stx_attributes & LOCKS);
    AUTO_CLOSE int fd = open_plain(path);
    int flags = 0;
    return fd >= 0 && ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 ? flags & LOCKS : 0;
}

static int locks_set(const char *path, int locks, const char *name)
{
    if (locks_of(path) == locks)
        return 0;
    AUTO_CLOSE int fd = open_plain(path);
    int flags = 0;
    if (fd < 0 || ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ||
        ioctl(fd, FS_IOC_SETFLAGS, &(int){(flags & ~LOCKS) | locks}) < 0)
        return fail_errno("cannot change the immutable flag of %s", name);
    return 0;
}

int locks_lift(const char *path, const char *name, struct lifted *out)
{
    *out = (struct lifted){xstrdup(path), locks_of(path)};
    return out->locks ? locks_set(path, 0, name) : 0;
}

int locks_put_back(struct lifted *lifted, const char *name)
{
    int status = lifted->path && lifted->locks ? locks_set(lifted->path, lifted->locks, name) : 0;
    free_pointer(&lifted->path);
    return status;
}

void locks_release(struct lifted *lifted)
{
    if (!lifted->path)
        return;
    struct error earlier = *error_last();
    locks_put_back(lifted, "");
    *error_last() = earlier;
}
