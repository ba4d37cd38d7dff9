#include "sync/fate.h"

#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/inode_tables.h"
#include "bootshift/fs/subvolumes.h"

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
    if (streq(nearest, top))
        of_other->st_ctim = of_other->st_mtim; /* its stamps have changed the other */
    return nearest;
}

bool was_never_there(const struct two_trees *trees, const char *path)
{
    struct stat found;
    if (trees->known.has_lists || !trees->other || trees->part || examine_other(trees, path, &found))
        return false;
    AUTO_FREE char *nearest = find_common_directory(trees, path, &found);
    return change_time(&found) <= trees->known.since;
}

static bool is_listed(const struct recollection *known, const struct stat *found)
{
    uint64_t version = file_version(found);
    return versions_contain(&known->shared.versions, version) ||
           versions_contain(&known->inherited.versions, version);
}

/* A new name changes both the directory and the one that it lies in. Mere use seldom changes both. */
static bool was_renamed(const struct two_trees *trees, const char *path, const struct stat *directory)
{
    struct stat found;
    if (!trees->known.has_lists || is_listed(&trees->known, directory))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    return !examine(trees->own, parent, &found) || !is_listed(&trees->known, &found);
}

static bool is_later_snapshot(const struct two_trees *trees, const char *path, const struct stat *directory)
{
    AUTO_FREE char *real = xformat("%s%s", volume_directory(trees->own), path);
    int64_t parted = (int64_t)max_u64((uint64_t)trees->known.since, (uint64_t)trees->known.stamped);
    return parted && subvolume_birth(real, directory) > parted;
}

bool was_put_aside(const struct two_trees *trees, const char *path, const struct stat *directory)
{
    struct stat found;
    return trees->other &&
           (was_renamed(trees, path, directory) || is_later_snapshot(trees, path, directory)) &&
           !examine_other(trees, path, &found);
}

bool other_was_checked(const struct two_trees *trees, const struct filesystem *kind)
{
    const struct origin parting = {.instant = trees->known.since, .checked = trees->known.origin.checked};
    return origin_predates_check(&parting, inode_tables_checked_at(kind, volume_node(trees->other)));
}

static bool shows_no_change(const struct two_trees *trees, const struct stat *own, const struct stat *other)
{
    return own->st_mtim.tv_sec == other->st_mtim.tv_sec && own->st_mtim.tv_nsec == other->st_mtim.tv_nsec &&
           change_time(other) <= trees->known.since;
}

bool was_lost_unseen(const struct two_trees *trees, const char *path, const struct stat *found)
{
    struct stat own, other;
    if (examine_other(trees, path, &other))
        return S_ISREG(other.st_mode) && other.st_size < found->st_size &&
               shows_no_change(trees, found, &other);
    AUTO_FREE char *nearest = find_common_directory(trees, path, &other);
    return examine(trees->own, nearest, &own) && shows_no_change(trees, &own, &other);
}
