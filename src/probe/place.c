#include "bootshift/probe/place.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/probe/mapper.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <linux/loop.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define STACK_LIMIT 16 /* of partitions, loop devices and files on top of each other */

static char *sysfs_of(dev_t device)
{
    return xformat("/sys/dev/block/%u:%u", major(device), minor(device));
}

static dev_t read_device_number(const char *directory, const char *below)
{
    AUTO_FREE char *text = kernel_read("%s/%s/dev", directory, below);
    const char *colon = text ? strchr(text, ':') : NULL;
    return colon ? makedev((unsigned)strtoul(text, NULL, 10), (unsigned)strtoul(colon + 1, NULL, 10)) : 0;
}

/* The device itself, at 0, unless it is a partition or an open LUKS volume. */
static dev_t whole_disk_of(dev_t device, uint64_t *start)
{
    struct open_luks luks;
    if (mapper_describe(device, &luks)) {
        dev_t disk = whole_disk_of(luks.beneath, start);
        *start += luks.offset;
        return disk;
    }
    AUTO_FREE char *directory = sysfs_of(device);
    uint64_t sectors = 0;
    bool is_partition = kernel_read_number(&sectors, "%s/start", directory);
    *start = sectors * 512;
    return is_partition ? read_device_number(directory, "..") : device;
}

static bool step_under_loop(struct place *place)
{
    AUTO_FREE char *directory = sysfs_of(place->device);
    uint64_t offset;
    if (!kernel_read_number(&offset, "%s/loop/offset", directory))
        return false;
    /* The ioctl is right for a renamed or deleted file too; the path needs no root. */
    AUTO_FREE char *real = realpath(directory, NULL);
    AUTO_FREE char *node = xformat("/dev/%s", path_name(real ? real : ""));
    AUTO_FREE char *backing_path = kernel_read("%s/loop/backing_file", directory);
    AUTO_CLOSE int fd = open(node, O_RDONLY | O_CLOEXEC);
    struct loop_info64 info;
    struct stat backing = {0};
    if (fd >= 0 && ioctl(fd, LOOP_GET_STATUS64, &info) == 0)
        backing =
            (struct stat){.st_dev = info.lo_device, .st_ino = info.lo_inode, .st_rdev = info.lo_rdevice};
    else if (!backing_path || stat(backing_path, &backing) < 0)
        return false;
    *place = backing.st_rdev ? (struct place){backing.st_rdev, 0, place->offset + offset}
                             : (struct place){backing.st_dev, backing.st_ino, place->offset + offset};
    return true;
}

struct place place_of_device(dev_t device)
{
    struct place place = {.device = device};
    for (int depth = 0; depth < STACK_LIMIT && !place.inode; depth++) {
        uint64_t start;
        place.device = whole_disk_of(place.device, &start);
        place.offset += start;
        if (!step_under_loop(&place))
            break;
    }
    return place;
}

bool place_same_store(const struct place *a, const struct place *b)
{
    return a->device == b->device && a->inode == b->inode;
}

bool place_overlaps(const struct place *a, uint64_t a_size, const struct place *b, uint64_t b_size)
{
    return place_same_store(a, b) && a->offset < b->offset + b_size && b->offset < a->offset + a_size;
}

/* btrfs gives its mounts made-up numbers, so there the source's name has to do. */
static dev_t device_of_mount(struct libmnt_fs *mount)
{
    const char *source = mnt_fs_get_srcpath(mount);
    struct stat node;
    if (major(mnt_fs_get_devno(mount)))
        return mnt_fs_get_devno(mount);
    return source && starts_with(source, "/dev/") && stat(source, &node) == 0 && S_ISBLK(node.st_mode)
               ? node.st_rdev
               : 0;
}

static dev_t device_of_filesystem(dev_t number, const char *path)
{
    if (major(number))
        return number;
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_fs *mount = !mounts ? NULL
                              : path  ? mnt_table_find_mountpoint(mounts, path, MNT_ITER_BACKWARD)
                                      : mnt_table_find_devno(mounts, number, MNT_ITER_BACKWARD);
    dev_t device = mount ? device_of_mount(mount) : 0;
    mnt_unref_table(mounts);
    return device;
}

static bool holds_device(const struct place *place, uint64_t size, dev_t device, int depth);

static bool holds(const struct place *place, uint64_t size, const struct place *inner, uint64_t inner_size,
                  int depth)
{
    if (place_overlaps(place, size, inner, inner_size))
        return true;
    if (inner->inode)
        return holds_device(place, size, device_of_filesystem(inner->device, NULL), depth + 1);
    AUTO_FREE char *directory = sysfs_of(inner->device);
    AUTO_FREE char *slaves = xformat("%s/slaves", directory);
    AUTO(strings_free) struct strings names = {0};
    directory_list(slaves, &names);
    FOR_EACH (name, &names)
        if (holds_device(place, size, read_device_number(slaves, *name), depth + 1))
            return true;
    return false;
}

static bool holds_device(const struct place *place, uint64_t size, dev_t device, int depth)
{
    if (!device || depth > STACK_LIMIT)
        return false;
    struct place inner = place_of_device(device);
    return holds(place, size, &inner, 1, depth);
}

bool place_holds(const struct place *place, uint64_t size, const struct place *inner, uint64_t inner_size)
{
    return holds(place, size, inner, inner_size, 0);
}

bool place_holds_path(const struct place *place, uint64_t size, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *parent = path_parent(path);
    struct stat found;
    if (real && stat(real, &found) == 0)
        return holds_device(place, size, device_of_filesystem(found.st_dev, real), 0);
    return !streq(parent, path) && place_holds_path(place, size, parent);
}

static void list_swaps(mode_t kind, struct strings *paths)
{
    struct libmnt_table *swaps = mnt_new_table();
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *swap;
    struct stat found;
    if (swaps && cursor && mnt_table_parse_swaps(swaps, "/proc/swaps") == 0)
        while (mnt_table_next_fs(swaps, cursor, &swap) == 0)
            if (stat(mnt_fs_get_source(swap), &found) == 0 && (found.st_mode & S_IFMT) == kind)
                strings_add(paths, mnt_fs_get_source(swap));
    mnt_free_iter(cursor);
    mnt_unref_table(swaps);
}

void active_swap_files(struct strings *paths)
{
    list_swaps(S_IFREG, paths);
}

static bool is_swap_device(dev_t device)
{
    AUTO(strings_free) struct strings nodes = {0};
    struct stat found;
    list_swaps(S_IFBLK, &nodes);
    FOR_EACH (node, &nodes)
        if (stat(*node, &found) == 0 && found.st_rdev == device)
            return true;
    return false;
}

static void find_mount(struct libmnt_table *mounts, struct user *user)
{
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *mount;
    while (!user->mounts_top && mnt_table_next_fs(mounts, cursor, &mount) == 0) {
        const char *target = mnt_fs_get_target(mount), *options = mnt_fs_get_fs_options(mount);
        if (device_of_mount(mount) != user->device)
            continue;
        user->is_ours |= starts_with(target, RUNTIME_DIR "/");
        bool is_top = streq(mnt_fs_get_root(mount), "/") &&
                      mnt_table_find_target(mounts, target, MNT_ITER_BACKWARD) == mount;
        if (starts_with(target, RUNTIME_DIR "/") || (user->mount_point && !is_top))
            continue;
        free(user->mount_point);
        free(user->options);
        user->mount_point = xstrdup(target);
        user->options = xstrdup(options ? options : "");
        user->mounts_top = is_top;
        user->writable = !starts_with(user->options, "ro");
    }
    mnt_free_iter(cursor);
}

static void describe_user(const char *name, struct libmnt_table *mounts, struct user *user)
{
    AUTO_FREE char *node = xformat("/dev/%s", name);
    AUTO_FREE char *holders_path = xformat("/sys/class/block/%s/holders", name);
    AUTO(strings_free) struct strings holders = {0};
    struct open_luks luks;
    uint64_t offset;
    COPY_STRING(user->node, node);
    user->disk = whole_disk_of(user->device, &user->start);
    user->is_loop = kernel_read_number(&offset, "/sys/class/block/%s/loop/offset", name);
    user->is_luks = mapper_describe(user->device, &luks);
    user->is_temporary = user->is_luks && luks.is_temporary;
    user->is_swap = is_swap_device(user->device);
    if (directory_list(holders_path, &holders) > 0 && holders.count) {
        AUTO_FREE char *mapped_name = kernel_read("%s/%s/dm/name", holders_path, holders.items[0]);
        COPY_STRING(user->holder, mapped_name ? mapped_name : holders.items[0]);
    }
    find_mount(mounts, user);
}

int users_of(const struct place *place, uint64_t size, struct users *out)
{
    AUTO(strings_free) struct strings names = {0};
    if (!TRY(directory_list("/sys/class/block", &names)))
        return refuse("/sys is not mounted, so there is no telling which disks are in use");
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    if (!mounts)
        return fail_errno("cannot read /proc/self/mountinfo");
    FOR_EACH (name, &names) {
        uint64_t sectors;
        if (!kernel_read_number(&sectors, "/sys/class/block/%s/size", *name) || !sectors)
            continue;
        struct user user = {.device = read_device_number("/sys/class/block", *name)};
        if (!user.device)
            continue;
        user.size = sectors * 512;
        user.place = place_of_device(user.device);
        if (!place_overlaps(place, size, &user.place, user.size))
            continue;
        describe_user(*name, mounts, &user);
        *LIST_APPEND(out) = user;
    }
    mnt_unref_table(mounts);
    return 0;
}

void users_free(struct users *users)
{
    FOR_EACH (user, users) {
        free(user->mount_point);
        free(user->options);
    }
    free(users->items);
    *users = (struct users){0};
}
