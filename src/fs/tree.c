#include "bootshift/fs/tree.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <xxhash.h>

/* Not fts(3), which holds 300 bytes for each file of a directory. */
struct walk {
    bool enters_subvolumes, is_strict;
    tree_visitor *visit;
    void *context;
    size_t top_size;
    dev_t device;
    struct text path;
};

static void close_stream(DIR **stream)
{
    if (*stream)
        closedir(*stream);
}

static void set_path(struct walk *walk, size_t parent_size, const char *name)
{
    walk->path.size = parent_size;
    text_format(&walk->path, "/%s", name);
}

/* Without `found`, errno says why. Returns as a visitor does. */
static int show(const struct walk *walk, const struct stat *found)
{
    if (!found && (!walk->is_strict || errno == ENOENT))
        return TREE_SKIP;
    TRY(interrupt_check());
    return walk->visit(walk->context,
                       walk->path.size > walk->top_size ? walk->path.data + walk->top_size : "/", found);
}

/* By its name alone, which is quicker. A visitor could not use a path that is too long, so that still fails.
 */
static bool examine(const struct walk *walk, DIR *stream, const char *name, struct stat *found)
{
    return fstatat(dirfd(stream), walk->path.size < PATH_MAX ? name : walk->path.data, found,
                   AT_SYMLINK_NOFOLLOW) == 0;
}

/* Visits all but the directories, which it lists. Returns whether to stop. */
static int walk_files(struct walk *walk, struct strings *directories)
{
    AUTO(close_stream) DIR *stream = opendir(walk->path.data);
    size_t size = walk->path.size;
    for (const struct dirent *entry; stream && (errno = 0, entry = readdir(stream));) {
        struct stat found;
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        set_path(walk, size, entry->d_name);
        bool is_read = entry->d_type != DT_DIR && examine(walk, stream, entry->d_name, &found);
        if (entry->d_type == DT_DIR || (is_read && S_ISDIR(found.st_mode)))
            strings_add(directories, entry->d_name);
        else if (TRY(show(walk, is_read ? &found : NULL)) == TREE_STOP)
            return 1;
    }
    walk->path.data[walk->path.size = size] = '\0';
    return errno && TRY(show(walk, NULL)) == TREE_STOP;
}

/* PATH_MAX bounds the depth. */
static int walk_directory(struct walk *walk)
{
    AUTO(strings_free) struct strings directories = {0};
    size_t size = walk->path.size;
    struct stat found;
    bool is_read = lstat(walk->path.data, &found) == 0;
    if (is_read && size == walk->top_size)
        walk->device = found.st_dev;
    int next = TRY(show(walk, is_read ? &found : NULL));
    if (next != TREE_GO_ON || !is_read || !S_ISDIR(found.st_mode) ||
        (found.st_dev != walk->device && !walk->enters_subvolumes))
        return next == TREE_STOP;
    if (TRY(walk_files(walk, &directories)))
        return 1;
    FOR_EACH (name, &directories) {
        set_path(walk, size, *name);
        if (TRY(walk_directory(walk)))
            return 1;
    }
    return 0;
}

static int walk_tree(const char *top, bool enter_subvolumes, bool is_strict, tree_visitor *visit,
                     void *context)
{
    struct walk walk = {enter_subvolumes, is_strict, visit, context, strlen(top), 0, {0}};
    text_add_string(&walk.path, top);
    int status = walk_directory(&walk);
    text_free(&walk.path);
    return status;
}

int tree_walk(const char *top, bool enter_subvolumes, tree_visitor *visit, void *context)
{
    return walk_tree(top, enter_subvolumes, false, visit, context);
}

int tree_walk_all(const char *top, tree_visitor *visit, void *context)
{
    return walk_tree(top, true, true, visit, context);
}

char *tree_public_path(const char *top, const char *path)
{
    const mode_t listable = S_IROTH | S_IXOTH;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *directory = xformat("%s%.*s/", top, (int)(slash - path), path);
        struct stat found;
        if (stat(directory, &found) < 0 || (found.st_mode & listable) != listable)
            return xformat("%.*s/...", (int)(slash - path), path);
    }
    return xstrdup(path);
}

int64_t change_time(const struct stat *found)
{
    return (int64_t)found->st_ctim.tv_sec * 1000000000 + found->st_ctim.tv_nsec;
}

uint64_t file_version(const struct stat *found)
{
    const uint64_t fields[] = {found->st_ino,
                               (uint64_t)change_time(found),
                               (uint64_t)found->st_mtim.tv_sec,
                               (uint64_t)found->st_mtim.tv_nsec,
                               (uint64_t)found->st_size,
                               found->st_mode};
    return XXH3_64bits(fields, sizeof(fields)) | 1;
}
