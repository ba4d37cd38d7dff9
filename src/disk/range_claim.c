#include "bootshift/disk/range_claim.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define PATIENCE_SECONDS 2            /* for a mount that is under way, or a probe */
#define BOOTSHIFT_PATIENCE_SECONDS 60 /* for another bootshift that reads, such as `status` */

struct claimed_device {
    dev_t device;
    struct place place;
    uint64_t size;
    int fd;
    unsigned claims;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards both lists */

static struct {
    struct claimed_device *items;
    size_t count;
} claimed;

static struct {
    struct place *items;
    size_t count;
} kept_disks;

/* A lock on one byte of this file tells other bootshifts whose claim they have met. */
static int lock_notice(dev_t device, int command, struct flock *range)
{
    static int notices = -1;
    if (notices < 0 && directory_make(RUNTIME_DIR, 0755) == 0)
        notices = open(RUNTIME_DIR "/claims", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    range->l_start = (off_t)device;
    range->l_len = 1;
    return fcntl(notices, command, range);
}

static bool is_claimed_by_another_bootshift(dev_t device)
{
    struct flock range = {.l_type = F_WRLCK};
    return lock_notice(device, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

static struct claimed_device *entry_of(dev_t device)
{
    FOR_EACH (entry, &claimed)
        if (entry->device == device)
            return entry;
    struct claimed_device *entry = LIST_APPEND(&claimed);
    *entry = (struct claimed_device){.device = device, .fd = -1};
    return entry;
}

static void give_up(struct claimed_device *entry)
{
    close_descriptor(&entry->fd);
    lock_notice(entry->device, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

static bool is_kept(const struct claimed_device *entry)
{
    FOR_EACH (disk, &kept_disks)
        if (place_same_store(disk, &entry->place))
            return true;
    return false;
}

/* Returns 1 if somebody else has the device. */
static int claim_device(const struct user *user, struct range_claim *claim)
{
    struct claimed_device *entry = entry_of(user->device);
    if (entry->fd < 0 && (entry->fd = open(user->node, O_RDONLY | O_EXCL | O_CLOEXEC)) < 0) {
        if (errno == ENOENT || errno == ENXIO)
            return 0; /* it has gone, or has no node to be mounted by */
        return errno == EBUSY ? 1 : refuse_errno("cannot claim %s", user->node);
    }
    /* A loop device may have been detached since it was listed, and would be kept from its next user. */
    struct place now = place_of_device(user->device);
    if (!entry->claims && !place_overlaps(&now, user->size, &user->place, user->size)) {
        give_up(entry);
        return 0;
    }
    entry->place = user->place;
    entry->size = user->size;
    entry->claims++;
    *LIST_APPEND(claim) = user->device;
    if (lock_notice(user->device, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) < 0)
        return refuse_errno("cannot lock " RUNTIME_DIR "/claims");
    return 0;
}

static bool has_partition_among(const struct user *disk, const struct users *users)
{
    FOR_EACH (user, users)
        if (user != disk && user->disk == disk->device)
            return true;
    return false;
}

/* It was made for one use, which has begun: nobody comes to mount it later. All of bootshift's are such. */
static bool is_temporary_loop(const struct user *user)
{
    uint64_t clears_itself = 1; /* as it has, if the file is gone */
    if (user->is_loop)
        kernel_read_number(&clears_itself, "/sys/block/%s/loop/autoclear", path_name(user->node));
    return user->is_loop && clears_itself;
}

/* It is then used through that mapping, which is claimed in its place. */
static bool is_open_as_luks(const struct user *container, const struct users *users)
{
    FOR_EACH (user, users)
        if (user->is_luks && !user->is_temporary && *container->holder &&
            place_overlaps(&user->place, user->size, &container->place, container->size) && user != container)
            return true;
    return false;
}

/* Returns the seconds that an obstacle is worth waiting for, with the refusal set, or 0 if there is none. */
static int claim_users(const struct users *users, const struct place *place, bool will_write,
                       struct range_claim *claim)
{
    FOR_EACH (user, users) {
        if (user->mount_point && will_write)
            return with_remedy(refuse("%s is mounted on %s", user->node, user->mount_point),
                               "Unmount it: sudo umount %s", user->node);
        bool is_in_use = user->mount_point || user->is_swap || *user->holder;
        if (user->is_ours || (is_in_use && !will_write) || is_temporary_loop(user) || user->is_temporary ||
            is_open_as_luks(user, users) || has_partition_among(user, users) ||
            !TRY(claim_device(user, claim)))
            continue;
        bool is_bootshift = is_claimed_by_another_bootshift(user->device);
        /* A whole disk is also busy while a partition elsewhere on it is mounted. */
        bool is_whole_disk = user->device == user->disk && user->place.offset != place->offset;
        if (is_bootshift ? !will_write : is_whole_disk)
            continue;
        if (is_bootshift) {
            error_set("another bootshift is at work on %s", user->node);
            error_set_remedy("Wait for it to end.");
            return BOOTSHIFT_PATIENCE_SECONDS;
        }
        error_set("%s is in use, but not mounted here", user->node);
        error_set_remedy("Stop the program or container that has it, or run bootshift where it is mounted.");
        return PATIENCE_SECONDS;
    }
    return 0;
}

int range_claim_take(const struct medium *medium, uint64_t start, uint64_t size, bool will_write,
                     struct range_claim *out)
{
    struct place place = medium->place;
    place.offset += start;
    *out = (struct range_claim){0};
    if (medium->writable)
        return 0; /* claim_take() has all of it */
    for (double since = monotonic_seconds();; usleep(50000)) {
        AUTO(users_free) struct users users = {0};
        AUTO(range_claim_release) struct range_claim claim = {0};
        TRY(users_of(&place, size, &users));
        pthread_mutex_lock(&lock);
        int patience = claim_users(&users, &place, will_write, &claim);
        pthread_mutex_unlock(&lock);
        if (TRY(patience) == 0) {
            *out = claim;
            claim = (struct range_claim){0};
            return 0;
        }
        if (monotonic_seconds() - since > patience)
            return ERROR_REFUSED;
        TRY(interrupt_check());
    }
}

void range_claim_release(struct range_claim *claim)
{
    pthread_mutex_lock(&lock);
    FOR_EACH (device, claim) {
        struct claimed_device *entry = entry_of(*device);
        if (--entry->claims == 0 && !is_kept(entry))
            give_up(entry);
    }
    pthread_mutex_unlock(&lock);
    free(claim->items);
    *claim = (struct range_claim){0};
}

void range_claims_keep(const struct medium *medium)
{
    pthread_mutex_lock(&lock);
    *LIST_APPEND(&kept_disks) = medium->place;
    pthread_mutex_unlock(&lock);
}

static bool overlaps(const struct claimed_device *entry, const struct place *place, uint64_t size)
{
    return entry->fd >= 0 && place_overlaps(place, size, &entry->place, entry->size);
}

void range_claims_yield(const struct place *place, uint64_t size)
{
    pthread_mutex_lock(&lock);
    FOR_EACH (entry, &claimed)
        if (overlaps(entry, place, size))
            give_up(entry);
    pthread_mutex_unlock(&lock);
}

bool range_claims_overlap(const struct place *place, uint64_t size)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    FOR_EACH (entry, &claimed)
        found |= overlaps(entry, place, size);
    pthread_mutex_unlock(&lock);
    return found;
}

bool range_claim_exists(dev_t device)
{
    pthread_mutex_lock(&lock);
    bool exists = entry_of(device)->fd >= 0 || is_claimed_by_another_bootshift(device);
    pthread_mutex_unlock(&lock);
    return exists;
}
