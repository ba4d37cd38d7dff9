#include "sync/fate.h"

#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/subvolumes.h"
#include "bootshift/fs/tree.h"

char *others_path(const struct two_trees *trees, const char *path)
{
    return trees->part ? part_translate(trees->part, true, path) : xstrdup(path);
}

static bool examine(struct volume *volume, const char *path, struct stat *found)
{
    AUTO(name_close) struct held_name name = {0};
    const char *top = volume_directory(volume);
    return streq(path, "/") ? stat(top, found) == 0
                            : name_find_beneath(top, path, &name) > 0 && name_examine(&name, found) == 0;
}

bool examine_other(const struct two_trees *trees, const char *path, struct stat *found)
{
    AUTO_FREE char *there = others_path(trees, path);
    return trees->other && examine(trees->other, there, found);
}

/* The nearest directory above `path` that the other has too. Free it. */
static char *find_common_directory(const struct two_trees *trees, const char *path, struct stat *of_other)
{
    const char *top = trees->part && *trees->part->to_path ? trees->part->to_path : "/";
    char *nearest = xstrdup(path);
    *of_other = (struct stat){0};
    do {
        AUTO_FREE char *inner = nearest;
        nearest = path_parent(inner);
    } while (!examine_other(trees, nearest, of_other) && !streq(nearest, top));
    return nearest;
}

bool was_never_there(const struct two_trees *trees, const char *path)
{
    struct stat found;
    if (trees->known.has_lists || !trees->other || trees->part || examine_other(trees, path, &found))
        return false;
    AUTO_FREE char *nearest = find_common_directory(trees, path, &found);
    if (streq(nearest, "/"))
        found.st_ctim = found.st_mtim; /* its stamps have changed the other */
    return change_time(&found) <= trees->known.since;
}

static bool is_listed(const struct recollection *known, const struct stat *found)
{
    uint64_t version = file_version(found);
    return versions_contain(&known->shared.versions, version) ||
           versions_contain(&known->inherited.versions, version) || versions_contain(&known->edited, version);
}

static bool are_equal(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* The top of a filesystem or subvolume is on no list, since its stamps come last. They leave it its mtime. */
static bool has_same_names(const struct recollection *known, struct stat directory)
{
    if (is_listed(known, &directory))
        return true;
    bool is_changed_since = !are_equal(directory.st_ctim, directory.st_mtim);
    directory.st_ctim = directory.st_mtim;
    return is_changed_since &&
           change_time(&directory) <= (int64_t)max_u64((uint64_t)known->since, (uint64_t)known->stamped);
}

/* A new name changes the directory, unless that is a subvolume, and the one that it lies in. */
bool was_put_aside(const struct two_trees *trees, const char *path, const struct stat *directory)
{
    bool is_subvolume = trees->has_subvolumes && directory->st_ino == SUBVOLUME_TOP_INODE;
    if (!trees->other || !trees->known.has_lists || streq(path, "/") ||
        (!is_subvolume && is_listed(&trees->known, directory)))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    struct stat found;
    if (examine(trees->own, parent, &found) && has_same_names(&trees->known, found))
        return false;
    /* Mere use can change both too, but it sets the mtime. */
    return !examine_other(trees, path, &found) ||
           (!is_subvolume && !are_equal(directory->st_ctim, directory->st_mtim));
}

/* Whether that inode of the other is as it was when they parted, as far as the kernel has marked it. */
static bool shows_no_change(const struct two_trees *trees, const struct stat *own, const struct stat *other)
{
    return versions_contain(&trees->known.taken, file_version(other)) ||
           (are_equal(own->st_mtim, other->st_mtim) && change_time(other) <= trees->known.since);
}

/* fsck removes names and shortens files, and changes no time. */
static bool was_lost_to_fsck(const struct two_trees *trees, const char *path, const struct stat *found)
{
    struct stat own, other;
    if (!examine_other(trees, path, &other)) {
        AUTO_FREE char *nearest = find_common_directory(trees, path, &other);
        return examine(trees->own, nearest, &own) && shows_no_change(trees, &own, &other);
    }
    bool is_shorter = S_ISREG(other.st_mode) && other.st_size < found->st_size;
    other.st_size = found->st_size;
    return is_shorter && shows_no_change(trees, found, &other);
}

bool was_lost_to_mishap(const struct two_trees *trees, const char *path, const struct stat *found)
{
    struct stat other;
    if (trees->known.other_went_back)
        return !examine_other(trees, path, &other) || other.st_size != found->st_size ||
               !are_equal(other.st_mtim, found->st_mtim);
    return trees->known.other_was_checked && was_lost_to_fsck(trees, path, found);
}
