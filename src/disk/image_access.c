#include "bootshift/disk/image_access.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MARK "trusted.bootshift.image" /* only root can set it */
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42
#define LEASE_ATTEMPTS 40

bool image_access_is_trusted(const struct medium *image)
{
    struct stat found;
    if (!directory_is_shared(image->entry.directory) || fgetxattr(image->fd, MARK, NULL, 0) >= 0)
        return true;
    if (fstat(image->fd, &found) < 0 || is_another_user(found.st_uid))
        return false;
    /* Any readable file of root's in that directory, such as a log, can be given the image's name. */
    return found.st_uid != 0 || !(found.st_mode & (S_IRWXG | S_IRWXO));
}

void image_access_mark(int fd)
{
    /* Where the filesystem has no attributes, the image is judged by its owner and mode alone. */
    if (fsetxattr(fd, MARK, "1", 1, 0) < 0)
        progress_detail("the image's filesystem takes no mark");
}

/* The kernel grants a write lease only on a file that nobody else has open. Shares have rules of their own.
 */
static bool is_open_elsewhere(int fd)
{
    struct statfs host;
    if (fstatfs(fd, &host) == 0 && (host.f_type == NFS_SUPER_MAGIC || (uint32_t)host.f_type == CIFS_MAGIC ||
                                    (uint32_t)host.f_type == SMB2_MAGIC))
        return false;
    /* Our own loop devices go lazily. */
    for (int attempt = 0; attempt < LEASE_ATTEMPTS; attempt++) {
        /* A broken lease sends a signal, and this one is ignored. */
        fcntl(fd, F_SETSIG, SIGURG);
        if (fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
            return fcntl(fd, F_SETLEASE, F_UNLCK) < 0;
        if (errno != EAGAIN)
            return false;
        usleep(50000);
    }
    return true;
}

int image_access_secure(const struct medium *image)
{
    struct stat before, after;
    if (!image->is_image || image->fd < 0 || image_access_is_trusted(image))
        return 0;
    if (fstat(image->fd, &before) < 0)
        return refuse_errno("cannot examine %s", image->path);
    /* FAT, and a share that knows no root, decline this or ignore it. A new file would be no more private. */
    if (fchown(image->fd, 0, 0) < 0 || fchmod(image->fd, 0600) < 0 || fstat(image->fd, &after) < 0)
        return errno == EPERM || errno == ENOTSUP || errno == ENOSYS || errno == EACCES || errno == EINVAL
                   ? 0
                   : refuse_errno("cannot make %s private", image->path);
    if (after.st_uid != 0 || after.st_mode & (S_IRWXG | S_IRWXO))
        return 0;
    if (is_open_elsewhere(image->fd)) {
        /* Left private, it would pass for safe at the next run. */
        if (fchown(image->fd, before.st_uid, before.st_gid) < 0 ||
            fchmod(image->fd, before.st_mode & 0777) < 0)
            return fail_errno("cannot give %s back to its owner", image->path);
        return with_remedy(refuse("%s is not private, and another program has it open", image->path),
                           "End that program, or delete the file.");
    }
    image_access_mark(image->fd);
    return 1;
}
