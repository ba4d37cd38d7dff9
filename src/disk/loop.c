#include "bootshift/disk/loop.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ATTEMPTS 500 /* another program may take the free number first */
#define DETACH_SECONDS 30

/* An open sysfs file of each loop device that we closed while somebody else, such as udev, had it open. */
static struct {
    int *items;
    size_t count;
} lingering;

static pthread_mutex_t lingering_lock = PTHREAD_MUTEX_INITIALIZER;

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
    AUTO(range_claim_release) struct range_claim claim = {0};
    if (writable)
        TRY(medium_check_fence(medium, start, size));
    TRY(range_claim_take(medium, start, size, writable, &claim));
    int access = writable ? O_RDWR : O_RDONLY;
    /* An image is coherent through its page cache, and its direct I/O may not go down to one sector. */
    bool is_cached = medium->is_image && !medium->is_view;
    AUTO_CLOSE int backing = TRY(medium_reopen(medium, access | (is_cached ? 0 : O_DIRECT)));
    AUTO_CLOSE int control = TRY(open_control());
    const struct loop_config config = {
        .fd = (uint32_t)backing,
        .block_size = medium->sector_size,
        .info = {.lo_offset = start,
                 .lo_sizelimit = size,
                 .lo_flags = LO_FLAGS_AUTOCLEAR | (writable ? 0U : LO_FLAGS_READ_ONLY) |
                             (is_cached ? 0U : LO_FLAGS_DIRECT_IO)},
    };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct loop loop = {.claim = claim};
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        snprintf(loop.node, sizeof(loop.node), "/dev/loop%d", number);
        loop.fd = open(loop.node, access | O_CLOEXEC);
        if (loop.fd >= 0 && (!locked || flock(loop.fd, LOCK_EX | LOCK_NB) == 0) &&
            (ioctl(loop.fd, LOOP_CONFIGURE, &config) == 0 ||
             ((errno == EINVAL || errno == ENOTTY) && configure_in_steps(loop.fd, &config) == 0))) {
            if (writable && !medium->is_throwaway)
                writing_begins();
            *out = loop;
            claim = (struct range_claim){0};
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

/* The file goes with the attachment, even if the device is attached again at once. */
static bool is_attached(int sysfs_file)
{
    char first;
    return pread(sysfs_file, &first, 1, 0) > 0;
}

/* `mount -o loop` reuses a device that is still attached, and turns read-only if that one is. */
static void await_lingering(void)
{
    double since = monotonic_seconds();
    FOR_EACH (sysfs_file, &lingering)
        while (is_attached(*sysfs_file) && monotonic_seconds() - since < DETACH_SECONDS)
            usleep(2000);
}

static void note_lingering(int sysfs_file)
{
    pthread_mutex_lock(&lingering_lock);
    if (!lingering.items)
        atexit(await_lingering);
    size_t left = 0;
    FOR_EACH (earlier, &lingering)
        if (is_attached(*earlier))
            lingering.items[left++] = *earlier;
        else
            close_descriptor(earlier);
    lingering.count = left;
    *LIST_APPEND(&lingering) = sysfs_file;
    pthread_mutex_unlock(&lingering_lock);
}

void loop_close(struct loop *loop)
{
    if (loop->fd < 0)
        return;
    AUTO_FREE char *path = xformat("/sys/block/%s/loop/offset", path_name(loop->node));
    AUTO_CLOSE int sysfs_file = open(path, O_RDONLY | O_CLOEXEC);
    close_descriptor(&loop->fd);
    if (is_attached(sysfs_file))
        note_lingering(take_descriptor(&sysfs_file));
    range_claim_release(&loop->claim);
}
