/* The search of a filesystem with inodes. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/copy/selection.h"
#include "bootshift/copy/unknown_inodes.h"
#include "bootshift/fs/tree.h"
#include "sync/same_file.h"
#include "sync/search.h"

/* What is excluded stays as it is, but only for as long as its directory does. */
static bool is_kept(const struct search *search, const char *path, bool is_directory)
{
    if (!search->is_root || !search_matches(search, search->comparison->kept, path, is_directory))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    struct stat found;
    return examine_other(&search->trees, parent, &found) && S_ISDIR(found.st_mode);
}

static bool other_has_path(const struct search *search, const char *path)
{
    AUTO_FREE char *there = others_path(&search->trees, path);
    struct stat found;
    return search->survivors->has_paths
               ? survivors_have_path(search->survivors, there)
               : examine_other(&search->trees, path, &found) && !S_ISDIR(found.st_mode);
}

/* Returns whether the other disk has it nowhere. */
static bool count_file(const struct search *search, const char *path, const struct stat *found)
{
    uint64_t bytes =
        min_u64((uint64_t)found->st_size, (uint64_t)found->st_blocks * 512) / max_u64(found->st_nlink, 1);
    bool is_deleted = !survivors_have_like(search->survivors, found) && !other_has_path(search, path) &&
                      !is_swap_file(search->trees.own, path, found);
    search_count(search, path, bytes, is_deleted);
    return is_deleted;
}

static bool lies_aside(const struct search *search, const char *path)
{
    return search->put_aside && path_lies_in(path, search->put_aside);
}

/* For a file that the other disk has had: whether it may lack it though nobody gave it up. */
static bool is_stray(const struct search *search, const char *path, const struct stat *found)
{
    return (lies_aside(search, path) || was_lost_to_mishap(&search->trees, path, found)) &&
           !versions_contain(&search->trees.known.edited, file_version(found));
}

static void add_if_different(const struct search *search, const char *path, const struct stat *found)
{
    struct sole_file file = {search->own->number, (char *)path, SOLE_UNREADABLE, (uint64_t)found->st_size};
    struct stat twin;
    AUTO_FREE char *there = others_path(&search->trees, path);
    if (other_has_file(search->trees.own, search->trees.other, there, found, &file, &twin))
        return;
    /* The copy that was cut short had reason to touch only what had changed on its source. */
    if (!search->comparison->is_half_copied || file.kind != SOLE_CHANGED ||
        versions_contain(&search->trees.known.taken, file_version(&twin)))
        search_add(search, file, file_version(found));
}

/* Whether the files that are searched may lie under this, which is not one of them. */
static bool leads_to_own_files(const struct search *search, const char *path)
{
    char *const *top = search->trees.part ? &search->trees.part->to_path : NULL;
    return !top || streq(path, "/") || paths_lie_under(&(struct strings){(char **)top, 1}, path);
}

static int visit_tree(void *context, const char *path, const struct stat *found)
{
    struct search *search = context;
    const struct disk_comparison *comparison = search->comparison;
    if (search->is_narrow && found && S_ISDIR(found->st_mode) && !lies_aside(search, path) &&
        !extents_touch(&search->entered, found->st_ino, 1))
        return TREE_SKIP;
    if (search->parts && parts_holding(search->parts, true, search->own->number, path) != search->trees.part)
        return leads_to_own_files(search, path) ? TREE_GO_ON : TREE_SKIP;
    if (paths_cover(&search->exempt, path) || housekeeping_covers(&search->housekeeping, path) ||
        is_kept(search, path, found && S_ISDIR(found->st_mode)))
        return TREE_SKIP;
    if (!found) {
        search_add(search, (struct sole_file){search->own->number, (char *)path, SOLE_UNREADABLE, 0}, 0);
        return TREE_GO_ON;
    }
    if (S_ISDIR(found->st_mode) && !comparison->is_half_copied && !lies_aside(search, path) &&
        was_put_aside(&search->trees, path, found)) {
        free_pointer(&search->put_aside);
        search->put_aside = xstrdup(path);
    }
    if (S_ISDIR(found->st_mode) || S_ISSOCK(found->st_mode) || S_ISFIFO(found->st_mode))
        return TREE_GO_ON;
    bool is_deleted = comparison->counts_deletions && count_file(search, path, found);
    if (!was_shared(search, path, file_version(found), change_time(found)) ||
        was_never_there(&search->trees, path))
        add_if_different(search, path, found);
    else if (is_stray(search, path, found))
        strays_add(&search->strays, path, found);
    else if (is_deleted && comparison->lists_deletions)
        search_add(
            search,
            (struct sole_file){search->own->number, (char *)path, SOLE_DELETED, (uint64_t)found->st_size},
            file_version(found));
    return TREE_GO_ON;
}

/* As was_shared(), whatever its path. It also counts what an update might delete. */
static bool is_surely_shared(void *context, const struct stat *found, uint64_t generation)
{
    const struct search *search = context;
    const struct recollection *known = &search->trees.known;
    uint64_t version = file_version(found);
    if (search->comparison->counts_deletions && !S_ISDIR(found->st_mode) &&
        !survivors_have_like(search->survivors, found) &&
        !survivors_have_twin(search->survivors, found, generation)) {
        search->shortcuts->endangered.files += found->st_nlink;
        search->shortcuts->endangered.bytes += (uint64_t)found->st_size;
    }
    return (!known->shared.left_out.count && versions_contain(&known->shared.versions, version)) ||
           (!known->inherited.left_out.count && versions_contain(&known->inherited.versions, version)) ||
           /* An edited directory may hold other files of ours, which are on no list. */
           (!S_ISDIR(found->st_mode) && versions_contain(&known->edited, version));
}

static bool narrow(struct search *search)
{
    const struct disk_comparison *comparison = search->comparison;
    AUTO(extents_free) struct extents marks = {0};
    const struct inode_choice written = {.marks = &marks};
    struct inode_sieve sieve = {volume_directory(search->trees.own), volume_private_node(search->trees.own),
                                NULL, is_surely_shared, search};
    const struct recollection *known = &search->trees.known;
    if (!comparison->seeks_changes_only || !known->has_lists || known->other_was_checked ||
        known->other_went_back || !sieve.node)
        return false;
    if (!comparison->counts_deletions &&
        follower_ask_writes(comparison->other.medium, comparison->holder.medium, search->own, &marks))
        sieve.choice = &written;
    return unknown_inodes_locate(&sieve, &search->entered) &&
           !file_count_is_large(&search->shortcuts->endangered);
}

int search_tree(struct search *search)
{
    const struct disk_comparison *comparison = search->comparison;
    TRY(housekeeping_find(comparison->chain, search->own->number, &search->housekeeping));
    if (paths_cover(&search->housekeeping.places, "/"))
        return 0;
    if (comparison->counts_deletions && search->other && !search->survivors->is_listed)
        TRY(survivors_list(search->trees.other, search->other, search->survivors));
    search->trees.has_subvolumes = filesystem_kind(search->own->fs.type)->has_subvolumes;
    search->is_narrow = narrow(search);
    search->shortcuts->were_taken |= search->is_narrow;
    if (!search->is_narrow)
        volume_warm(search->trees.own, search->own);
    TRY(tree_walk_all(volume_directory(search->trees.own), visit_tree, search));
    TRY(strays_seek(&search->strays, search->trees.own, search->trees.other));
    FOR_EACH (stray, &search->strays)
        if (!stray->is_elsewhere)
            add_if_different(search, stray->path, &stray->found);
    return interrupt_check();
}
