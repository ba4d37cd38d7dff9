#include "copy/files/target.h"

#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "copy/files/attributes.h"

#include <btrfsutil.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int target_open(const char *path, const char *name, const char *key, struct target *out)
{
    *out = (struct target){.read_back.tree = &out->tree};
    snprintf(out->pool_name, sizeof(out->pool_name), "pool%s", key);
    TRY(random_fill(&out->last_name, sizeof(out->last_name)));
    return tree_open(path, name, &out->tree);
}

void target_close(struct target *target)
{
    read_back_free(&target->read_back);
    journal_close(&target->journal);
    tree_close(&target->tree);
    free_pointer(&target->locks.items);
    free_pointer(&target->pools.items);
}

int target_failure(const struct target *target, const char *action, struct handle file)
{
    AUTO_FREE char *path = inode_name(&target->tree, file.id);
    return fail_errno("cannot %s %s on %s", action, path, target->tree.name);
}

int target_lift_read_only(struct target *target, uint64_t subvolume, struct handle *top)
{
    AUTO_FREE char *path = NULL;
    bool read_only;
    *top = target->tree.top;
    if (!subvolume)
        return 0;
    if (btrfs_util_subvolume_path_fd(target->tree.fd, subvolume, &path))
        return fail_errno("cannot find a subvolume of %s", target->tree.name);
    AUTO_CLOSE int fd = openat(target->tree.fd, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || handle_at(fd, "", top) < 0 || btrfs_util_get_subvolume_read_only_fd(fd, &read_only) ||
        (read_only && btrfs_util_set_subvolume_read_only_fd(fd, false)))
        return fail_errno("cannot make the subvolume %s of %s writable", path, target->tree.name);
    if (read_only)
        *LIST_APPEND(&target->locks) = (struct lock){*top, flags_of(fd), true, true, false, true};
    return 0;
}

static bool is_in_read_only_subvolume(const struct target *target, struct handle file)
{
    AUTO_CLOSE int fd = target->tree.kind->has_subvolumes ? handle_open(&target->tree, file, O_PATH) : -1;
    AUTO_FREE char *path = fd < 0 ? NULL : xformat("/proc/self/fd/%d", fd);
    return path && access(path, W_OK) < 0 && errno == EROFS;
}

int target_unlock(struct target *target, struct handle file, bool for_writing, struct stat *found)
{
    const struct tree *tree = &target->tree;
    struct handle top;
    AUTO_CLOSE int fd = for_writing ? handle_open(tree, file, O_WRONLY) : -1;
    if (fd >= 0)
        return take_descriptor(&fd);
    if ((fd = handle_open_as_fits(tree, file, found)) < 0 &&
        (errno != ESTALE || (fd = directory_find(tree, file)) < 0 || fstat(fd, found) < 0))
        return target_failure(target, "open", file);
    bool is_plain = S_ISREG(found->st_mode) || S_ISDIR(found->st_mode);
    if ((tree->kind->has_subvolumes && !is_plain) || is_in_read_only_subvolume(target, file))
        TRY(target_lift_read_only(target, id_subvolume(tree, file.id), &top));
    uint32_t locks = is_plain ? flags_of(fd) & LOCK_FLAGS : 0;
    if (locks) {
        *LIST_APPEND(&target->locks) =
            (struct lock){.file = file, .flags = locks, .is_directory = S_ISDIR(found->st_mode)};
        if (flags_change(fd, LOCK_FLAGS, 0) < 0)
            return target_failure(target, "unlock", file);
    }
    if (!for_writing)
        return take_descriptor(&fd);
    int writable = handle_open(tree, file, O_WRONLY);
    return writable < 0 ? target_failure(target, "write", file) : writable;
}

static int set_lock(const struct target *target, const struct lock *lock, bool subvolumes)
{
    AUTO_CLOSE int fd = lock->is_directory ? directory_find(&target->tree, lock->file)
                                           : handle_open(&target->tree, lock->file, O_RDONLY);
    if (fd < 0)
        return errno_is_gone() ? 0 : -1;
    if (!subvolumes)
        return flags_change(fd, LOCK_FLAGS, lock->flags);
    return (lock->is_default && btrfs_util_set_default_subvolume_fd(fd, 0)) ||
                   btrfs_util_set_subvolume_read_only_fd(fd, lock->is_read_only)
               ? -1
               : 0;
}

int target_lock(struct target *target)
{
    for (int subvolumes = 0; subvolumes < 2; subvolumes++)
        FOR_EACH (lock, &target->locks)
            if ((lock->is_subvolume || !subvolumes) && set_lock(target, lock, subvolumes) < 0)
                return target_failure(target, "lock", lock->file);
    free_pointer(&target->locks.items);
    target->locks.count = 0;
    return 0;
}
