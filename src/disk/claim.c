#include "bootshift/disk/claim.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/range_claim.h"
#include "bootshift/disk/table.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* udev holds a disk for a moment after each change, and loop devices go lazily. */
#define PATIENCE_SECONDS 2

static bool wait_a_little(double since)
{
    usleep(50000);
    return monotonic_seconds() - since < PATIENCE_SECONDS;
}

int claim_check_sysroot(const struct medium *medium)
{
    if (medium->is_image || medium->is_loop)
        return 0;
    return with_context(sysroot_forbids("write to anything but images and loop devices"), "%s", medium->path);
}

/* One byte of one file stands for each disk. The kernel drops the locks when the process ends. */
static int lock_against_bootshift(const struct medium *medium, short kind)
{
    static int locks = -1;
    if (locks < 0) {
        TRY(require_root("use a disk"));
        TRY(directory_make(RUNTIME_DIR, 0755));
        if ((locks = open(RUNTIME_DIR "/lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
            return refuse_errno("cannot open " RUNTIME_DIR "/lock");
    }
    const uint64_t store[] = {medium->place.device, medium->place.inode};
    struct flock range = {
        .l_type = kind, .l_start = (off_t)(XXH64(store, sizeof(store), 0) >> 2), .l_len = 1};
    for (double since = monotonic_seconds(); fcntl(locks, F_OFD_SETLK, &range) < 0;)
        if (!wait_a_little(since))
            return with_remedy(refuse("another bootshift is at work on %s", medium->path),
                               "Wait for it to end.");
    return 0;
}

int claim_share(const struct medium *medium, bool will_edit)
{
    if (will_edit)
        TRY(claim_check_sysroot(medium));
    TRY(lock_against_bootshift(medium, will_edit ? F_WRLCK : F_RDLCK));
    /* The running system may need a partition of its own disk at any time, as with an automounted /boot. */
    if (will_edit && !place_holds_path(&medium->place, medium->size, "/"))
        range_claims_keep(medium);
    return 0;
}

/* Behind a fence, those of the kept partitions do not matter. */
static int list_users(const struct medium *medium, struct users *out)
{
    if (!medium->fence.is_up)
        return users_of(&medium->place, medium->size, out);
    FOR_EACH (range, &medium->fence) {
        struct place place = medium->place;
        place.offset += range->start;
        TRY(users_of(&place, range->end - range->start, out));
    }
    return 0;
}

int claim_partitions(const struct medium *medium)
{
    AUTO(users_free) struct users users = {0};
    struct medium unclaimed = *medium;
    unclaimed.writable = false;
    TRY(list_users(medium, &users));
    range_claims_keep(medium);
    FOR_EACH (user, &users) {
        AUTO(range_claim_release) struct range_claim claim = {0};
        if (user->device != user->disk && user->place.offset >= medium->place.offset)
            TRY(range_claim_take(&unclaimed, user->place.offset - medium->place.offset, user->size, true,
                                 &claim));
    }
    return 0;
}

/* Whatever would take the whole of a shared drive stops here. A table that cannot be read is its own concern.
 */
static int check_nothing_is_kept(const struct medium *medium)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (medium->fence.is_up || medium->may_erase_kept || table_read(medium, table) < 0 || !table->kept_count)
        return 0;
    return with_remedy(refuse("%s holds a system beside partitions that were to be kept", medium->path),
                       "To replace that system alone, run 'sudo bootshift migrate --beside %s'. To give up "
                       "all that the drive "
                       "holds, first run 'sudo bootshift wipe --all %s'.",
                       medium->path, medium->path);
}

/* Returns 1 where the only obstacle is one that may go by itself, with the refusal set. */
static int check_users(const struct medium *medium, dev_t own_device)
{
    AUTO(users_free) struct users users = {0};
    TRY(list_users(medium, &users));
    FOR_EACH (user, &users) {
        if (user->mount_point)
            return with_remedy(
                refuse("%s is in use: %s is mounted on %s", medium->path, user->node, user->mount_point),
                "Unmount it: sudo umount %s", user->node);
        if (user->is_swap)
            return with_remedy(refuse("%s is in use: %s is active swap", medium->path, user->node),
                               "Turn it off: sudo swapoff %s", user->node);
        if (*user->holder)
            return with_remedy(refuse("%s is in use: %s is held by %s (LVM, LUKS or RAID)", medium->path,
                                      user->node, user->holder),
                               "Release it with vgchange -an, cryptsetup close or mdadm --stop.");
    }
    FOR_EACH (user, &users)
        if (user->is_loop && user->device != own_device && !user->is_ours) {
            error_set("%s is in use: the loop device %s is attached to it", medium->path, user->node);
            error_set_remedy("Detach it: sudo losetup -d %s", user->node);
            return 1;
        }
    if (!own_device || medium->writable || medium->fence.is_up ||
        range_claims_overlap(&medium->place, medium->size))
        return 0;
    /* The kernel also knows of mounts in other namespaces. */
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", medium->fd);
    AUTO_CLOSE int fd = open(link, O_RDONLY | O_EXCL | O_CLOEXEC);
    if (fd >= 0 || errno != EBUSY)
        return 0;
    error_set("%s is in use by another program or a container", medium->path);
    error_set_remedy("Find it with: sudo fuser -v %s*", medium->path);
    return 1;
}

int claim_check(const struct medium *medium)
{
    if (medium->fd < 0)
        return 0;
    if (place_holds_path(&medium->place, medium->size, "/"))
        return with_remedy(refuse("%s holds the running system", medium->path),
                           "'bootshift status' lists the other drives.");
    TRY(claim_check_sysroot(medium));
    struct stat found;
    int read_only = 0;
    if (fstat(medium->fd, &found) < 0 || (!medium->is_image && ioctl(medium->fd, BLKROGET, &read_only) < 0))
        return refuse_errno("cannot examine %s", medium->path);
    if (read_only)
        return refuse("%s is read-only", medium->path);
    AUTO_FREE char *held = xformat("/proc/self/fd/%d", medium->fd);
    if (access(held, W_OK) < 0)
        return refuse_errno("cannot write to %s", medium->path);
    TRY(check_nothing_is_kept(medium));
    medium_drop_layers(medium);
    for (double since = monotonic_seconds(); TRY(check_users(medium, found.st_rdev));)
        if (!wait_a_little(since))
            return ERROR_REFUSED;
    return 0;
}

static int check_same_disk(const struct medium *medium)
{
    AUTO(medium_close) struct medium now = MEDIUM_CLOSED;
    if (medium_open_node(medium->path, &now) < 0 || now.size != medium->size ||
        !place_same_store(&now.place, &medium->place) || now.place.offset != medium->place.offset ||
        !streq(now.drive.serial, medium->drive.serial) || now.first_bytes_hash != medium->first_bytes_hash)
        return with_remedy(refuse("%s is no longer the disk that was shown", medium->path),
                           "Check the drives with 'bootshift status' and start again.");
    return 0;
}

/* A filesystem without locks cannot be helped. */
static bool try_flock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && errno != EACCES);
}

/*
 * On SMB a lock bars every other descriptor from the bytes that it covers, ours too, and flock() covers all.
 * So that only asks whether another program has the image, and the lock that stays is on a byte past any end.
 */
bool image_try_lock(int fd)
{
    struct flock far_byte = {.l_type = F_WRLCK, .l_start = INT64_C(1) << 62, .l_len = 1};
    if (!try_flock(fd))
        return false;
    flock(fd, LOCK_UN);
    return fcntl(fd, F_OFD_SETLK, &far_byte) == 0 || (errno != EAGAIN && errno != EACCES);
}

int claim_take(struct medium *medium)
{
    TRY(medium->fd < 0 ? medium_create(medium) : check_same_disk(medium));
    TRY(lock_against_bootshift(medium, F_WRLCK));
    medium_drop_layers(medium);
    range_claims_yield(&medium->place, medium->size);
    TRY(claim_check(medium));
    if (medium->fence.is_up)
        TRY(claim_partitions(medium));
    bool is_exclusive = !medium->is_image && !medium->fence.is_up;
    AUTO_CLOSE int fd =
        medium_reopen(medium, O_RDWR | (medium->direct ? O_DIRECT : 0) | (is_exclusive ? O_EXCL : 0));
    if (fd < 0)
        return ERROR_REFUSED;
    for (double since = monotonic_seconds(); !(medium->is_image ? image_try_lock : try_flock)(fd);)
        if (!wait_a_little(since))
            return refuse("%s is locked by another program", medium->path);
    close_descriptor(&medium->fd);
    medium->fd = take_descriptor(&fd);
    medium->writable = true;
    return 0;
}
