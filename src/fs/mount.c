#include "bootshift/fs/mount.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/region.h"
#include "fs/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_ATTEMPTS 5 /* of a partition that others keep mounting and unmounting */
#define UNMOUNT_ATTEMPTS 100
#define BUSY_SECONDS 3

/* The running system's mounts that we have a private mount of, each under our own path. */
static struct users shared_mounts;
static struct {
    struct lent_mount {
        const struct medium *medium;
        uint64_t start;
        const struct private_mount *mount;
    } * items;
    size_t count;
} lent_mounts;
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;

int scratch_directory(char **path)
{
    static unsigned made;
    TRY(namespace_enter());
    *path = xformat(PRIVATE_DIR "/%u", made++);
    return directory_make(*path, 0700);
}

static bool is_exactly(const struct user *user, const struct medium *medium,
                       const struct partition *partition)
{
    return user->place.offset == medium->place.offset + partition->start + partition_header_size(partition);
}

static int list_users(const struct medium *medium, const struct partition *partition, struct users *out)
{
    struct place place = medium->place;
    place.offset += partition->start;
    return users_of(&place, partition->size, out);
}

/* A read-only loop device, such as another bootshift's, writes nothing. */
static bool is_claimed(const struct user *user)
{
    uint64_t read_only = 0;
    if (user->is_loop && kernel_read_number(&read_only, "/sys/block/%s/ro", path_name(user->node)) &&
        read_only)
        return false;
    if (range_claim_exists(user->device))
        return false;
    AUTO_CLOSE int fd = open(user->node, O_RDONLY | O_EXCL | O_CLOEXEC);
    return fd < 0 && errno == EBUSY;
}

/* A filesystem that its owner has unmounted lives on in our mount of it, and must not get a second one. */
static void take_over_shared_mount(struct user *user)
{
    pthread_mutex_lock(&shared_lock);
    FOR_EACH (shared, &shared_mounts)
        if (shared->device == user->device && !user->mount_point) {
            *user = *shared;
            user->mount_point = xstrdup(shared->mount_point);
            user->options = xstrdup(shared->options);
        }
    pthread_mutex_unlock(&shared_lock);
}

static void remember_shared_mount(const struct user *user, const char *path)
{
    pthread_mutex_lock(&shared_lock);
    struct user *shared = LIST_APPEND(&shared_mounts);
    *shared = *user;
    shared->mount_point = xstrdup(path);
    shared->options = xstrdup(user->options);
    shared->mounts_top = true;
    pthread_mutex_unlock(&shared_lock);
}

static void forget_shared_mount(const char *path)
{
    pthread_mutex_lock(&shared_lock);
    FOR_EACH (shared, &shared_mounts)
        if (streq(shared->mount_point, path)) {
            free(shared->mount_point);
            free(shared->options);
            *shared = shared_mounts.items[--shared_mounts.count];
            break;
        }
    FOR_EACH (lent, &lent_mounts)
        if (streq(lent->mount->path, path)) {
            *lent = lent_mounts.items[--lent_mounts.count];
            break;
        }
    pthread_mutex_unlock(&shared_lock);
}

static int find_mount(const struct medium *medium, const struct partition *partition, struct users *out,
                      bool *is_busy)
{
    AUTO(users_free) struct users users = {0};
    TRY(list_users(medium, partition, &users));
    struct user *best = NULL;
    FOR_EACH (user, &users) {
        if (!is_exactly(user, medium, partition))
            continue;
        if (!user->mount_point && !user->is_swap && !user->is_ours && !*user->holder && is_claimed(user)) {
            *is_busy = true;
            return with_remedy(
                refuse("%s is in use, but not mounted here", user->node),
                "Stop the program or container that has it, or run bootshift where it is mounted.");
        }
        if (!user->mount_point && user->is_ours)
            take_over_shared_mount(user);
        if (user->mount_point && best && best->writable && user->writable)
            return refuse("partition %u of %s is mounted twice, through %s and %s", partition->number,
                          medium->path, best->node, user->node);
        if (user->mount_point && (!best || user->writable))
            best = user;
    }
    if (!best)
        return 0;
    *LIST_APPEND(out) = *best;
    *best = (struct user){0};
    return 1;
}

int partition_mount_find(const struct medium *medium, const struct partition *partition, struct users *out)
{
    if (medium->writable)
        return 0; /* the claim has ruled it out */
    /* A device is busy a moment before its mount is listed, and for a while after it no longer is. */
    for (double since = monotonic_seconds();; usleep(50000)) {
        bool is_busy = false;
        int found = find_mount(medium, partition, out, &is_busy);
        if (!is_busy || monotonic_seconds() - since > BUSY_SECONDS)
            return found;
    }
}

int partition_mount_find_or_claim(const struct medium *medium, const struct partition *partition,
                                  struct users *out, struct range_claim *claim)
{
    if (TRY(partition_mount_find(medium, partition, out)))
        return 1;
    TRY(range_claim_take(medium, partition->start, partition->size, false, claim));
    /* A mount may have come in between. None can from now on. */
    int found = partition_mount_find(medium, partition, out);
    if (found)
        range_claim_release(claim);
    return found;
}

static const char *options_for(const char *type, bool writable)
{
    if (streq(type, "ext4") || streq(type, "ext3"))
        /* Without a journal the kernel rejects any commit= but the default, the superblock's own too. */
        return !writable ? "noload,commit=0" : streq(type, "ext4") ? "noinit_itable,nodiscard" : "";
    if (streq(type, "xfs"))
        return writable ? "nouuid" : "norecovery,nouuid"; /* for --keep-ids */
    if (streq(type, "btrfs"))
        return writable ? "subvolid=5" : "subvolid=5,rescue=nologreplay";
    return streq(type, "f2fs") && !writable ? "norecovery" : "";
}

/*
 * A bind mount gets a copy of whatever is later mounted in the original. Making it private stops that, and
 * binding it once more leaves behind what came in the moment before.
 */
static int bind_alone(const char *mount_point, const char *path)
{
    AUTO_FREE char *first = xformat("%s.first", path);
    if ((mkdir(first, 0700) < 0 && errno != EEXIST) || mount(mount_point, first, NULL, MS_BIND, NULL) < 0)
        return -1;
    int result =
        mount(NULL, first, NULL, MS_PRIVATE, NULL) < 0 ? -1 : mount(first, path, NULL, MS_BIND, NULL);
    int saved = errno;
    while (umount2(first, MNT_DETACH) == 0) {
    }
    errno = saved;
    return result;
}

/* Returns 1, 0 if its owner has just unmounted it, or -1 with errno set. */
static int share_mount(const struct user *user, const char *type, struct private_mount *own)
{
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOATIME;
    /* Mounting the device again reaches the same superblock, also where only a part of it is mounted. */
    if (user->mounts_top ? bind_alone(user->mount_point, own->path) < 0
                         : mount(user->node, own->path, type, user->writable ? 0 : MS_RDONLY,
                                 streq(type, "btrfs") ? "subvolid=5" : NULL) < 0)
        return errno == ENOENT ? 0 : -1;
    if (!place_holds_path(&user->place, user->size, own->path))
        return umount(own->path); /* that was the directory beneath */
    if (own->writable && !user->writable) {
        if (mount(NULL, own->path, NULL, MS_REMOUNT, NULL) < 0)
            return -1;
        own->was_read_only = true;
    }
    flags |= own->writable ? 0 : MS_RDONLY;
    return mount(NULL, own->path, NULL, MS_REMOUNT | MS_BIND | flags, NULL) < 0 ? -1 : 1;
}

/*
 * btrfs must not see one filesystem under two names at once, so readers, of whom there may be several, get
 * the kernel's partition. A writer is alone, and gets a loop device, which lets it claim the partition.
 */
static int choose_node(const struct medium *medium, const struct partition *partition,
                       struct private_mount *own)
{
    AUTO(users_free) struct users users = {0};
    if (streq(partition->fs.type, "btrfs") && !medium->writable)
        TRY(list_users(medium, partition, &users));
    FOR_EACH (user, &users)
        if (is_exactly(user, medium, partition) &&
            (user->is_ours || (!user->is_loop && !user->is_temporary && !own->writable))) {
            if (!user->is_ours)
                range_claims_yield(&user->place, user->size);
            COPY_STRING(own->node, user->node);
            return 0;
        }
    TRY(partition_reach(medium, partition, own->writable));
    struct region region = region_of(medium, partition);
    TRY(loop_open_unseen(region.medium, region.start, region.size, own->writable || medium->is_throwaway,
                         &own->loop));
    COPY_STRING(own->node, own->loop.node);
    return 0;
}

void btrfs_forget_loops(void)
{
    struct error earlier = *error_last();
    AUTO(strings_free) struct strings disks = {0};
    /* Opening the control device would load the module. */
    bool is_loaded = access("/sys/fs/btrfs", F_OK) == 0;
    AUTO_CLOSE int control = is_loaded ? open("/dev/btrfs-control", O_RDWR | O_CLOEXEC) : -1;
    if (control >= 0)
        directory_list("/sys/block", &disks);
    FOR_EACH (disk, &disks) {
        struct btrfs_ioctl_vol_args device = {0};
        AUTO_FREE char *attachment = xformat("/sys/block/%s/loop", *disk);
        snprintf(device.name, sizeof(device.name), "/dev/%s", *disk);
        if (starts_with(*disk, "loop") && access(attachment, F_OK) < 0)
            ioctl(control, BTRFS_IOC_FORGET_DEV, &device); /* most were never known */
    }
    *error_last() = earlier;
}

static int mount_afresh(const char *type, const char *options, bool replays, const struct private_mount *own)
{
    AUTO_FREE char *data =
        xformat("%s%s%s", options_for(type, replays), options && *options ? "," : "", options ? options : "");
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOATIME | (own->writable ? 0 : MS_RDONLY);
    int result = mount(own->node, own->path, type, flags, data);
    if (result < 0 && errno == EEXIST && streq(type, "btrfs")) {
        btrfs_forget_loops();
        result = mount(own->node, own->path, type, flags, data);
    }
    if (result < 0 && errno == EINVAL && streq(type, "btrfs") && !replays)
        result = mount(own->node, own->path, type, flags, "subvolid=5,nologreplay"); /* before Linux 5.9 */
    return result < 0 ? -1 : 1;
}

void private_mount_lend(const struct medium *medium, const struct partition *partition,
                        const struct private_mount *own)
{
    if (own->writable || own->loop.fd < 0)
        return;
    pthread_mutex_lock(&shared_lock);
    *LIST_APPEND(&lent_mounts) = (struct lent_mount){medium, partition->start, own};
    pthread_mutex_unlock(&shared_lock);
}

/* Returns as share_mount() does. */
static int borrow_mount(const struct medium *medium, const struct partition *partition,
                        struct private_mount *own)
{
    int result = 0;
    pthread_mutex_lock(&shared_lock);
    FOR_EACH (lent, &lent_mounts)
        if (!result && lent->medium == medium && lent->start == partition->start) {
            COPY_STRING(own->node, lent->mount->node);
            result = bind_alone(lent->mount->path, own->path) < 0 ? -1 : 1;
        }
    pthread_mutex_unlock(&shared_lock);
    return result;
}

int private_mount_open(const struct medium *medium, const struct partition *partition, bool writable,
                       const char *options, struct private_mount *out)
{
    AUTO(private_mount_release) struct private_mount own = {.loop = LOOP_CLOSED, .writable = writable};
    AUTO(range_claim_release) struct range_claim claim = {0};
    const char *type = partition->fs.type;
    TRY(scratch_directory(&own.path));
    int result = writable ? 0 : borrow_mount(medium, partition, &own);
    for (int attempt = 0; result == 0; attempt++) {
        AUTO(users_free) struct users mounted = {0};
        if (attempt == OPEN_ATTEMPTS)
            return fail("partition %u of %s keeps being mounted and unmounted", partition->number,
                        medium->path);
        if (TRY(partition_mount_find_or_claim(medium, partition, &mounted, &claim))) {
            COPY_STRING(own.node, mounted.items[0].node);
            if ((result = share_mount(&mounted.items[0], type, &own)) > 0)
                remember_shared_mount(&mounted.items[0], own.path);
        } else {
            TRY(choose_node(medium, partition, &own));
            result = mount_afresh(type, options, writable || medium->is_throwaway, &own);
        }
    }
    if (result < 0 && errno == ENODEV)
        return fail("this kernel has no %s, which partition %u of %s holds", type, partition->number,
                    medium->path);
    if (result < 0)
        return with_remedy(
            fail_errno("cannot mount partition %u of %s (%s)", partition->number, medium->path, type),
            "dmesg may say why.");
    if (writable)
        writing_begins();
    *out = own;
    own = PRIVATE_MOUNT_CLOSED;
    return 0;
}

int private_mount_flush(const struct private_mount *own)
{
    AUTO_CLOSE int fd = open(own->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || syncfs(fd) < 0 ? fail_errno("cannot flush a filesystem") : 0;
}

/* A program that looks into every process, as lsof does, keeps it busy for a moment. */
static int unmount_patiently(const char *path)
{
    for (int attempt = 0; umount(path) < 0; attempt++) {
        if (errno != EBUSY || attempt == UNMOUNT_ATTEMPTS)
            return -1;
        usleep(20000);
    }
    return 0;
}

int private_mount_close(struct private_mount *own)
{
    if (!own->path)
        return 0;
    forget_shared_mount(own->path);
    int status = own->writable ? private_mount_flush(own) : 0;
    if (own->was_read_only && mount(NULL, own->path, NULL, MS_REMOUNT | MS_RDONLY, NULL) < 0 && status == 0)
        status = fail_errno("cannot make a filesystem read-only again");
    if (unmount_patiently(own->path) < 0) {
        if (status == 0)
            status = fail_errno("cannot unmount a filesystem");
        umount2(own->path, MNT_DETACH);
    }
    if (status == 0 && own->writable && own->loop.fd >= 0)
        status = loop_flush(&own->loop);
    loop_close(&own->loop);
    free(own->path);
    *own = PRIVATE_MOUNT_CLOSED;
    return status;
}

void private_mount_release(struct private_mount *own)
{
    struct error earlier = *error_last();
    private_mount_close(own);
    *error_last() = earlier;
}
