#include "fs/view/fuse_server.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/fs/mount.h"
#include "fs/namespace.h"
#include "fs/view/fuse_file.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define FD_LIMIT 3
#define SET_IO_FLUSHER 57 /* older headers lack it */

/* The server shares the very descriptors, and so the claim on the disk lasts as long as it may write. */
static bool pass_descriptors(int channel, int *fds, size_t count, bool sends)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FD_LIMIT * sizeof(int))] = {0};
    size_t size = count * sizeof(int);
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(size)};
    struct cmsghdr *header = (struct cmsghdr *)(void *)control;
    if (sends) {
        *header =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, size);
        return sendmsg(channel, &message, MSG_NOSIGNAL) == 1;
    }
    if (recvmsg(channel, &message, 0) != 1 || header->cmsg_len != CMSG_LEN(size))
        return false;
    memcpy(fds, CMSG_DATA(header), size);
    return true;
}

/* As the last process in bootshift's namespace, a killed server would have to unmount what it serves. */
static bool leave_mounts(void)
{
    if (unshare(CLONE_NEWNS) < 0 || chdir("/") < 0 || umount2(PRIVATE_DIR, MNT_DETACH) < 0)
        return false;
    umount2("/", MNT_DETACH); /* so as to keep no other filesystem busy; an initramfs does not allow it */
    return true;
}

bool fuse_server_settle(int channel, int *fds, size_t count)
{
    if (!leave_mounts() || !pass_descriptors(channel, fds, count, false))
        return false;
    /* Its allocations must not wait for the writes that it is there to serve. Linux 5.6 and later. */
    prctl(SET_IO_FLUSHER, 1, 0, 0, 0);
    return true;
}

int fuse_device_open(void)
{
    int device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (device < 0)
        return with_remedy(
            refuse_errno("FUSE is needed to keep the disk safe meanwhile, and /dev/fuse cannot be opened"),
            "Load its module: sudo modprobe fuse");
    return device;
}

/* The mount is detached at once, and lasts as long as its file is open. */
int fuse_server_start(const struct fuse_server *server, struct helper *helper)
{
    AUTO_FREE char *directory = NULL;
    AUTO_CLOSE int device = TRY(fuse_device_open());
    TRY(scratch_directory(&directory));
    AUTO_FREE char *path = xformat("%s/view", directory);
    AUTO_FREE char *settings = xformat("fd=%d,rootmode=100600,user_id=%u,group_id=%u,allow_other,max_read=%u",
                                       device, geteuid(), getegid(), FUSE_FILE_LARGEST_IO);
    int fds[FD_LIMIT] = {device};
    memcpy(fds + 1, server->fds, server->fd_count * sizeof(int));
    TRY(file_replace(path, "", 0, 0600));
    TRY(helper_start(server->process_name, server->serve, server->context, helper));
    if (mount("bootshift", path, "fuse", MS_NOSUID | MS_NODEV | MS_NOATIME, settings) < 0)
        return refuse_errno("cannot mount FUSE");
    bool is_served = pass_descriptors(helper->channel, fds, server->fd_count + 1, true);
    close_descriptor(&device);
    int fd = is_served ? open(path, O_RDWR | O_CLOEXEC) : -1;
    int result = fd < 0 ? fail_errno("cannot open a view of %s", server->path) : fd;
    umount2(path, MNT_DETACH);
    return result;
}
