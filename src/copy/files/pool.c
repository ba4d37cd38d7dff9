/* Where a copy's files wait that have no name yet, or none any more. No file can leave its subvolume, so each
 * has a pool of its own. */
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/copy/partition.h"
#include "bootshift/fs/labels.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/fs/subvolumes.h"
#include "copy/files/attributes.h"
#include "copy/files/target.h"

#include <btrfsutil.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct pool_name {
    char text[24];
};

static struct pool_name name_for(char kind, uint64_t number)
{
    struct pool_name name;
    snprintf(name.text, sizeof(name.text), "%c%" PRIx64, kind, number);
    return name;
}

static int restore_times(int fd, const struct stat *before)
{
    return futimens(fd, (struct timespec[]){before->st_atim, before->st_mtim});
}

static int open_state(struct target *target, struct handle top)
{
    struct stat before;
    AUTO_CLOSE int fd = TRY(target_unlock(target, top, false, &before));
    if (mkdirat(fd, COPY_STATE_NAME, 0700) == 0 ? restore_times(fd, &before) < 0 : errno != EEXIST)
        return fail_errno("cannot create /" COPY_STATE_NAME " on %s", target->tree.name);
    AUTO_CLOSE int state = openat(fd, COPY_STATE_NAME, DIRECTORY_FLAGS);
    /* Whoever owns the filesystem's top may have made it. */
    if (state < 0 || (directory_is_shared(state) && (fchown(state, 0, 0) < 0 || fchmod(state, 0700) < 0)))
        return fail_errno("cannot open /" COPY_STATE_NAME " on %s", target->tree.name);
    return take_descriptor(&state);
}

int target_state_path(struct target *target, const char *name, char **path)
{
    AUTO_CLOSE int state = TRY(open_state(target, target->tree.top));
    *path = xformat("%s/" COPY_STATE_NAME "/%s", target->tree.path, name);
    return label_apply(target->tree.path, "/" COPY_STATE_NAME, false);
}

static int make_pool(struct target *target, struct pool *pool)
{
    struct handle top;
    TRY(target_lift_read_only(target, pool->subvolume, &top));
    AUTO_CLOSE int state = TRY(open_state(target, top));
    AUTO_CLOSE int fd = mkdirat(state, target->pool_name, 0700) < 0 && errno != EEXIST
                            ? -1
                            : openat(state, target->pool_name, DIRECTORY_FLAGS);
    if (fd < 0 || flags_change(fd, FS_PROJINHERIT_FL, 0) < 0 || handle_at(fd, "", &pool->handle) < 0)
        return fail_errno("cannot create a directory on %s", target->tree.name);
    *LIST_APPEND(&target->pools) = *pool;
    return 0;
}

int pool_open(struct target *target, struct handle directory)
{
    struct pool pool = {.subvolume = id_subvolume(&target->tree, directory.id)};
    FOR_EACH (known, &target->pools)
        if (known->subvolume == pool.subvolume)
            pool = *known;
    if (!pool.handle.id)
        TRY(make_pool(target, &pool));
    int fd = directory_find(&target->tree, pool.handle);
    return fd < 0 ? target_failure(target, "open", pool.handle) : fd;
}

/* After an operation on `file` was not permitted. Returns 1 if it is worth trying again. */
static int unlocked(struct target *target, struct handle file)
{
    struct stat found;
    if (errno != EPERM && errno != EROFS)
        return 0;
    AUTO_CLOSE int fd = TRY(target_unlock(target, file, false, &found));
    return 1;
}

int pool_take(struct target *target, struct handle directory, int fd, const struct entry *entry)
{
    AUTO_CLOSE int pool = TRY(pool_open(target, directory));
    struct pool_name name =
        entry->is_directory ? name_for('d', entry->handle.id) : name_for('f', ++target->last_name);
    struct handle file = entry->handle;
    if (handle_at(fd, entry->name, &file) < 0 ||
        (renameat(fd, entry->name, pool, name.text) < 0 &&
         (!TRY(unlocked(target, file)) || renameat(fd, entry->name, pool, name.text) < 0)))
        return target_failure(target, "remove", file);
    return 0;
}

static int give(int from, int directory, const struct entry *entry)
{
    return entry->is_directory ? renameat(from, name_for('d', entry->handle.id).text, directory, entry->name)
                               : linkat(from, "", directory, entry->name, AT_EMPTY_PATH);
}

int pool_give(struct target *target, struct handle directory, int fd, const struct entry *entry)
{
    AUTO_CLOSE int from = entry->is_directory ? TRY(pool_open(target, directory))
                                              : handle_open(&target->tree, entry->handle, O_PATH);
    if (from < 0 ||
        (give(from, fd, entry) < 0 && (!TRY(unlocked(target, entry->handle)) || give(from, fd, entry) < 0)))
        return with_context(target_failure(target, "add a name to", directory), "%s", entry->name);
    return 0;
}

static int make_at(int directory, const char *name, const struct stat *model, const char *link,
                   bool is_subvolume)
{
    if (is_subvolume)
        return btrfs_util_create_subvolume_fd(directory, name, 0, NULL, NULL) ? -1 : 0;
    if (S_ISDIR(model->st_mode))
        return mkdirat(directory, name, 0755);
    return S_ISLNK(model->st_mode)
               ? symlinkat(link, directory, name)
               : mknodat(directory, name, (model->st_mode & S_IFMT) | 0600, model->st_rdev);
}

int target_create(struct target *target, struct handle directory, const char *name, const struct stat *model,
                  const char *link, bool is_subvolume, struct handle *out)
{
    AUTO_CLOSE int fd = name ? directory_find(&target->tree, directory) : -1;
    if (fd >= 0 && make_at(fd, name, model, link, is_subvolume) == 0)
        return handle_at(fd, name, out) < 0 ? target_failure(target, "add to", directory) : 1;
    AUTO_CLOSE int pool = TRY(pool_open(target, directory));
    struct pool_name first = name_for('f', ++target->last_name);
    if (make_at(pool, first.text, model, link, is_subvolume) < 0 || handle_at(pool, first.text, out) < 0 ||
        (S_ISDIR(model->st_mode) && renameat(pool, first.text, pool, name_for('d', out->id).text) < 0))
        return target_failure(target, "add to", directory);
    return 0;
}

int target_make_directory(struct target *target, const char *path, bool is_subvolume)
{
    AUTO_FREE char *above = path_parent(path);
    struct handle reached;
    struct stat found;
    if (TRY(directory_reach(&target->tree, path, &reached)))
        return 0;
    TRY(target_make_directory(target, above, false));
    TRY(directory_reach(&target->tree, above, &reached));
    AUTO_CLOSE int fd = TRY(target_unlock(target, reached, false, &found));
    if (make_at(fd, path_name(path), &(struct stat){.st_mode = S_IFDIR}, NULL, is_subvolume) < 0 ||
        fchmodat(fd, path_name(path), 0755, 0) < 0)
        return fail_errno("cannot create %s on %s", path, target->tree.name);
    return 0;
}

static int remove_entry(struct target *target, struct handle directory, const struct entry *entry,
                        unsigned depth);

static int empty_directory(struct target *target, struct handle directory, unsigned depth)
{
    AUTO(entries_free) struct entries entries = {0};
    struct stat found;
    AUTO_CLOSE int fd = TRY(target_unlock(target, directory, false, &found));
    TRY(check_depth(&target->tree, depth, "a deleted directory"));
    if (entries_read(&target->tree, directory, fd, &entries) < 0)
        return target_failure(target, "list", directory);
    close_descriptor(&fd);
    FOR_EACH (entry, &entries)
        TRY(remove_entry(target, directory, entry, depth + 1));
    return 0;
}

static int remove_entry(struct target *target, struct handle directory, const struct entry *entry,
                        unsigned depth)
{
    const struct tree *tree = &target->tree;
    struct handle file = entry->handle;
    AUTO_CLOSE int fd = directory_find(tree, directory);
    if (fd < 0 || handle_at(fd, entry->name, &file) < 0)
        return target_failure(target, "list", directory);
    if (id_is_subvolume(tree, file.id))
        return btrfs_util_delete_subvolume_fd(fd, entry->name, BTRFS_UTIL_DELETE_SUBVOLUME_RECURSIVE)
                   ? target_failure(target, "delete", file)
                   : 0;
    if (entry->is_directory) {
        close_descriptor(&fd);
        TRY(empty_directory(target, file, depth));
        fd = directory_find(tree, directory);
    }
    int how = entry->is_directory ? AT_REMOVEDIR : 0;
    if (unlinkat(fd, entry->name, how) < 0 &&
        (!TRY(unlocked(target, file)) || unlinkat(fd, entry->name, how) < 0))
        return target_failure(target, "delete", file);
    return 0;
}

/* The top's own directory stays, for the manifest. A subvolume's goes with the last part's pool. */
static int tidy_subvolume(struct target *target, const char *path)
{
    AUTO_CLOSE int fd = openat(target->tree.fd, *path ? path : ".", DIRECTORY_FLAGS);
    AUTO_CLOSE int state = fd < 0 ? -1 : openat(fd, COPY_STATE_NAME, DIRECTORY_FLAGS);
    struct handle top, parent;
    struct stat before;
    bool has_pool = state >= 0 && faccessat(state, target->pool_name, F_OK, 0) == 0;
    if (state < 0 || (!*path && !has_pool))
        return errno_is_gone() ? 0 : fail_errno("cannot open /%s on %s", path, target->tree.name);
    if (handle_at(fd, "", &top) < 0 || handle_at(state, "", &parent) < 0)
        return fail_errno("cannot open /%s on %s", path, target->tree.name);
    AUTO_CLOSE int writable = TRY(target_unlock(target, *path ? top : parent, false, &before));
    if (has_pool)
        TRY(remove_entry(target, parent, &(struct entry){target->pool_name, .is_directory = true}, 0));
    if (*path && unlinkat(fd, COPY_STATE_NAME, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
        return target_failure(target, "delete", parent);
    return restore_times(writable, &before) < 0 ? target_failure(target, "set the times of", top) : 0;
}

int target_tidy(struct target *target)
{
    AUTO(strings_free) struct strings paths = {0};
    strings_add(&paths, "");
    if (target->tree.kind->has_subvolumes)
        TRY(subvolumes_list(target->tree.fd, &paths));
    /* The default subvolume cannot be deleted, so the new one is set first. */
    TRY(target_lock(target));
    FOR_EACH (path, &paths)
        TRY(tidy_subvolume(target, *path));
    free_pointer(&target->pools.items);
    target->pools.count = 0;
    return target_lock(target);
}

int copy_make_state_directory(const char *top, const char *disk, const char *name)
{
    AUTO(target_close) struct target target = {0};
    AUTO_FREE char *path = NULL;
    TRY(target_open(top, disk, "", &target));
    TRY(target_state_path(&target, name, &path));
    TRY(directory_make(path, 0700));
    TRY(label_apply(top, path + strlen(top), false));
    return target_lock(&target);
}
