#include "bootshift/fs/mount.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/sysroot.h"

#include <errno.h>
#include <fcntl.h>
#include <libmount/libmount.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#define PRIVATE_DIR RUNTIME_DIR "/private"

static int enter_namespace(void)
{
    static bool entered;
    if (entered)
        return 0;
    TRY(require_root("look into a disk's filesystems"));
    TRY(directory_make(PRIVATE_DIR, 0700));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("bootshift", PRIVATE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
        return fail_errno("cannot make a private mount namespace");
    entered = true;
    return 0;
}

int scratch_directory(char **path)
{
    static unsigned made;
    TRY(enter_namespace());
    *path = xformat(PRIVATE_DIR "/%u", made++);
    return directory_make(*path, 0700);
}

int private_mounts_let_go(void)
{
    TRY(enter_namespace());
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_BACKWARD);
    for (struct libmnt_fs *each; mounts && mnt_table_next_fs(mounts, cursor, &each) == 0;) {
        AUTO_FREE char *inside = xformat("%s/", mnt_fs_get_target(each));
        if (!mnt_fs_is_pseudofs(each) && !streq(inside, "//") && !starts_with(PRIVATE_DIR "/", inside))
            umount2(mnt_fs_get_target(each), MNT_DETACH | UMOUNT_NOFOLLOW);
    }
    mnt_free_iter(cursor);
    mnt_unref_table(mounts);
    return 0;
}

static bool is_exactly(const struct user *user, const struct medium *medium,
                       const struct partition *partition)
{
    return user->place.offset == medium->place.offset + partition->start;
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
    AUTO_CLOSE int fd = open(user->node, O_RDONLY | O_EXCL | O_CLOEXEC);
    return fd < 0 && errno == EBUSY;
}

int partition_mount_find(const struct medium *medium, const struct partition *partition, struct users *out)
{
    if (medium->writable)
        return 0; /* the claim has ruled it out */
    AUTO(users_free) struct users users = {0};
    TRY(list_users(medium, partition, &users));
    struct user *best = NULL;
    FOR_EACH (user, &users) {
        if (!is_exactly(user, medium, partition))
            continue;
        if (!user->mount_point && !user->is_swap && !user->is_ours && !*user->holder && is_claimed(user) &&
            (usleep(500000), is_claimed(user)))
            return with_remedy(
                refuse("%s is in use, but not mounted here", user->node),
                "Stop the program or container that has it, or run bootshift where it is mounted.");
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

static const char *options_for(const char *type, bool writable)
{
    if (streq(type, "ext4") || streq(type, "ext3"))
        return !writable ? "noload" : streq(type, "ext4") ? "noinit_itable,nodiscard" : "";
    if (streq(type, "xfs"))
        return writable ? "nouuid" : "norecovery,nouuid"; /* for --keep-ids */
    if (streq(type, "btrfs"))
        return writable ? "subvolid=5" : "subvolid=5,rescue=nologreplay";
    return streq(type, "f2fs") && !writable ? "norecovery" : "";
}

static int share_mount(const struct user *user, const char *type, struct private_mount *own)
{
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOATIME;
    /* Mounting the device again reaches the same superblock, also where only a part of it is mounted. */
    if (user->mounts_top ? mount(user->mount_point, own->path, NULL, MS_BIND, NULL) < 0
                         : mount(user->node, own->path, type, user->writable ? 0 : MS_RDONLY,
                                 streq(type, "btrfs") ? "subvolid=5" : NULL) < 0)
        return -1;
    if (own->writable && !user->writable) {
        if (mount(NULL, own->path, NULL, MS_REMOUNT, NULL) < 0)
            return -1;
        own->was_read_only = true;
    }
    return mount(NULL, own->path, NULL, MS_REMOUNT | MS_BIND | flags | (own->writable ? 0 : MS_RDONLY), NULL);
}

/* btrfs must not see one filesystem under two names, so it gets the kernel's partition where there is one. */
static int choose_node(const struct medium *medium, const struct partition *partition,
                       struct private_mount *own)
{
    AUTO(users_free) struct users users = {0};
    if (streq(partition->fs.type, "btrfs") && !medium->writable)
        TRY(list_users(medium, partition, &users));
    FOR_EACH (user, &users)
        if (is_exactly(user, medium, partition) && (!user->is_loop || user->is_ours)) {
            COPY_STRING(own->node, user->node);
            return 0;
        }
    TRY(loop_open_unseen(medium, partition->start, partition->size, own->writable, &own->loop));
    COPY_STRING(own->node, own->loop.node);
    return 0;
}

int private_mount_open(const struct medium *medium, const struct partition *partition, bool writable,
                       const char *options, struct private_mount *out)
{
    AUTO(private_mount_release) struct private_mount own = {.loop = LOOP_CLOSED, .writable = writable};
    AUTO(users_free) struct users mounted = {0};
    const char *type = partition->fs.type;
    TRY(scratch_directory(&own.path));
    int result;
    if (TRY(partition_mount_find(medium, partition, &mounted))) {
        COPY_STRING(own.node, mounted.items[0].node);
        result = share_mount(&mounted.items[0], type, &own);
    } else {

        AUTO_FREE char *data = xformat("%s%s%s", options_for(type, writable), options && *options ? "," : "",
                                       options ? options : "");
        unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOATIME | (writable ? 0 : MS_RDONLY);
        TRY(choose_node(medium, partition, &own));
        result = mount(own.node, own.path, type, flags, data);
        if (result < 0 && errno == EINVAL && streq(type, "btrfs") && !writable)
            result = mount(own.node, own.path, type, flags,
                           "subvolid=5,nologreplay"); /* its name before Linux 5.9 */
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

int private_mount_close(struct private_mount *own)
{
    if (!own->path)
        return 0;
    int status = own->writable ? private_mount_flush(own) : 0;
    if (own->was_read_only && mount(NULL, own->path, NULL, MS_REMOUNT | MS_RDONLY, NULL) < 0 && status == 0)
        status = fail_errno("cannot make a filesystem read-only again");
    if (umount(own->path) < 0) {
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
