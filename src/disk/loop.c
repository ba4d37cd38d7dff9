#include "bootshift/disk/loop.h"

#include "bootshift/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ATTEMPTS 500 /* another program may take the free number first */

/* Kernels before 5.8 need three steps. */
static int configure_in_steps(int fd, const struct loop_config *config)
{
    if (ioctl(fd, LOOP_SET_FD, config->fd) < 0)
        return -1;
    int result;
    for (int attempt = 0;
         (result = ioctl(fd, LOOP_SET_STATUS64, &config->info)) < 0 && errno == EAGAIN && attempt < ATTEMPTS;
         attempt++)
        usleep(20000);
    if (result == 0 && config->block_size != 512)
        result = ioctl(fd, LOOP_SET_BLOCK_SIZE, (unsigned long)config->block_size);
    if (result < 0) {
        int saved = errno;
        ioctl(fd, LOOP_CLR_FD, 0);
        errno = saved;
    }
    return result;
}

static int open_control(void)
{
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return with_remedy(fail_errno("cannot open /dev/loop-control"),
                           "bootshift needs root and the loop module: sudo modprobe loop");
    return control;
}

int loop_require(void)
{
    AUTO_CLOSE int control = open_control();
    return control < 0 ? ERROR_REFUSED : 0;
}

static int attach(const struct medium *medium, uint64_t start, uint64_t size, bool writable, bool locked,
                  struct loop *out)
{
    int access = writable ? O_RDWR : O_RDONLY;
    /* An image is coherent through its page cache, and its direct I/O may not go down to one sector. */
    AUTO_CLOSE int backing = TRY(medium_reopen(medium, access | (medium->is_image ? 0 : O_DIRECT)));
    AUTO_CLOSE int control = TRY(open_control());
    const struct loop_config config = {
        .fd = (uint32_t)backing,
        .block_size = medium->sector_size,
        .info = {.lo_offset = start,
                 .lo_sizelimit = size,
                 .lo_flags = LO_FLAGS_AUTOCLEAR | (writable ? 0U : LO_FLAGS_READ_ONLY) |
                             (medium->is_image ? 0U : LO_FLAGS_DIRECT_IO)},
    };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct loop loop;
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        snprintf(loop.node, sizeof(loop.node), "/dev/loop%d", number);
        loop.fd = open(loop.node, access | O_CLOEXEC);
        if (loop.fd >= 0 && (!locked || flock(loop.fd, LOCK_EX | LOCK_NB) == 0) &&
            (ioctl(loop.fd, LOOP_CONFIGURE, &config) == 0 ||
             ((errno == EINVAL || errno == ENOTTY) && configure_in_steps(loop.fd, &config) == 0))) {
            if (writable)
                writing_begins();
            *out = loop;
            return 0;
        }
        close_descriptor(&loop.fd);
        if (errno != EBUSY && errno != EWOULDBLOCK && errno != ENXIO && errno != ENOENT)
            break;
        usleep(10000);
    }
    return fail_errno("cannot set up a loop device on %s", medium->path);
}

int loop_open(const struct medium *medium, uint64_t start, uint64_t size, bool writable, struct loop *out)
{
    return attach(medium, start, size, writable, false, out);
}

int loop_open_unseen(const struct medium *medium, uint64_t start, uint64_t size, bool writable,
                     struct loop *out)
{
    return attach(medium, start, size, writable, true, out);
}

int loop_flush(const struct loop *loop)
{
    return fsync(loop->fd) < 0 ? fail_errno("cannot flush the writes through %s", loop->node) : 0;
}

void loop_close(struct loop *loop)
{
    close_descriptor(&loop->fd);
}
