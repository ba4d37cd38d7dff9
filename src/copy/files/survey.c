/* Looking over the target before the first round: what of the manifest still holds. */
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/copy/unknown_inodes.h"
#include "bootshift/fs/inode_tables.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/fs/tree.h"
#include "copy/files/attributes.h"
#include "copy/files/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REVISIT_LIMIT 2048

bool sync_skips(struct sync *sync, const struct tree *tree, const struct visit *visit, const char *path)
{
    if (selection_skips(&sync->selection, path, S_ISDIR(visit->found.st_mode)))
        return true;
    if (id_is_subvolume(tree, visit->id) && sync->source.kind->has_subvolumes)
        selection_add_subvolume(&sync->selection, path);
    return false;
}

/* Of a file on the target. Free it. */
static char *source_path(const struct sync *sync, const struct visit *visit)
{
    return xformat("%s%s", sync->part.from_path, visit->path + strlen(sync->part.to_path));
}

void sync_warm_target(struct sync *sync)
{
    if (sync->target_node && !sync->is_target_warm && sync->target.tree.kind->warm && !*sync->part.key)
        sync->target.tree.kind->warm(sync->target_node);
    sync->is_target_warm = true;
}

static int walk_target(struct sync *sync, bool lenient, int (*visitor)(void *, const struct visit *),
                       void *context)
{
    return inodes_walk_below(&sync->target.tree, sync->target_top, sync->part.to_path, lenient, visitor,
                             context);
}

uint64_t room_of(const struct stat *found)
{
    return (uint64_t)found->st_blocks * 512 /
           (S_ISDIR(found->st_mode) || !found->st_nlink ? 1 : found->st_nlink);
}

struct survey {
    struct sync *sync;
    struct node_index files, directories;

    /* For a walk that enters only the directories in which something has changed. */
    bool is_narrow;
    struct left_alone left_alone;
    struct extents entered, in_use;
};

static void survey_free(struct survey *survey)
{
    node_index_free(&survey->files);
    node_index_free(&survey->directories);
    left_alone_free(&survey->left_alone);
    extents_free(&survey->entered);
    extents_free(&survey->in_use);
}

static void revisit(struct sync *sync, const char *path, size_t length)
{
    sync->must_walk |= length > PATH_MAX || sync->revisit.count >= REVISIT_LIMIT;
    if (sync->must_walk)
        return;
    AUTO_FREE char *directory = xstrndup(path, length);
    if (!sync->revisit.count || !streq(sync->revisit.items[sync->revisit.count - 1], directory))
        strings_add(&sync->revisit, directory);
}

/* Returns whether it is as we left it. */
static bool check_mark(struct sync *sync, struct node *node, const struct visit *visit)
{
    struct handle handle;
    if (node->mark == mark_of(&visit->found)) {
        node->state = NODE_SEEN;
        return node->version;
    }
    /* Otherwise its number has gone to another file. */
    if (handle_at(visit->directory, visit->name, &handle) == 0 && handle_equal(handle, node_handle(node)))
        node->state = NODE_SEEN | NODE_TOUCHED;
    large_file_forget(&sync->manifest, node->key);
    node->version = 0;
    return false;
}

static int survey_inode(void *context, const struct visit *visit)
{
    struct survey *survey = context;
    struct sync *sync = survey->sync;
    AUTO_FREE char *path = source_path(sync, visit);
    if (*visit->name && sync_skips(sync, &sync->target.tree, visit, path))
        return 1;
    bool is_directory = S_ISDIR(visit->found.st_mode);
    struct directory_node *directory =
        is_directory ? node_find(&sync->manifest.directories, place_key(visit->parent.id, visit->name))
                     : NULL;
    struct node *node = !is_directory ? node_index_find(&survey->files, visit->id)
                        : directory && directory->node.id == visit->id ? &directory->node
                                                                       : NULL;
    bool is_as_left =
        node ? check_mark(sync, node, visit) : versions_contain(&sync->twins, file_version(&visit->found));
    if (directory && !is_as_left)
        directory->entries_hash = 0;
    if (sync->is_block_copy && !survey->is_narrow)
        extents_add(&sync->inodes, visit->id, 1);
    if (!is_as_left && sync->knows_edits) {
        extents_add(&sync->edited, visit->id, 1);
        revisit(sync, path, strlen(path) - (is_directory ? 0 : strlen(visit->name) + 1));
    }
    sync->reclaimable_bytes += room_of(&visit->found);
    sync->reclaimable_inodes += is_directory || visit->found.st_nlink == 1;
    return survey->is_narrow && !extents_touch(&survey->entered, visit->id, 1);
}

struct spared_search {
    const struct strings *spared;
    struct left_alone *out;
};

static int note_left_alone(void *context, const struct visit *visit)
{
    const struct spared_search *search = context;
    bool is_inside =
        path_lies_in(visit->path, "/" COPY_STATE_NAME) || paths_cover(search->spared, visit->path);
    if (!is_inside && !paths_lie_under(search->spared, visit->path))
        return 1;
    extents_add(is_inside ? &search->out->inodes : &search->out->ancestors, visit->id, 1);
    search->out->has_shared_name |= is_inside && !S_ISDIR(visit->found.st_mode) && visit->found.st_nlink > 1;
    return 0;
}

int left_alone_find(const struct sync *sync, const struct tree *tree, struct left_alone *out)
{
    return inodes_walk(tree, false, note_left_alone, &(struct spared_search){sync->selection.spared, out});
}

void left_alone_free(struct left_alone *left_alone)
{
    extents_free(&left_alone->inodes);
    extents_free(&left_alone->ancestors);
}

bool sync_is_whole(const struct sync *sync)
{
    const struct strings *excludes = sync->selection.excludes;
    return !*sync->part.from_path && !*sync->part.to_path && !(excludes && excludes->count);
}

/* Whether survey_inode() would find it as we left it. If so, this does all that that would. */
static bool passes_unvisited(void *context, const struct stat *found, uint64_t generation)
{
    struct survey *survey = context;
    (void)generation;
    if (extents_touch(&survey->left_alone.inodes, found->st_ino, 1))
        return true;
    if (survey->sync->is_block_copy)
        extents_add(&survey->in_use, found->st_ino, 1);
    struct node *node =
        node_index_find(S_ISDIR(found->st_mode) ? &survey->directories : &survey->files, found->st_ino);
    if (!node)
        return versions_contain(&survey->sync->twins, file_version(found));
    if (node->mark != mark_of(found) || !node->version)
        return false;
    node->state = NODE_SEEN;
    return true;
}

/* Returns whether the follower vouches for the twins outside the choice, which then need no reading. */
static bool choose_written(struct survey *survey, const struct inode_choice *choice)
{
    const struct sync *sync = survey->sync;
    AUTO(extents_free) struct extents all = {0};
    if (!sync->copy->follow || !sync->twins.count ||
        !follower_ask_writes(sync->copy->source, sync->copy->target, sync->to, choice->marks) ||
        !inode_tables_number(sync->target.tree.kind, sync->target_node, &all))
        return false;
    nodes_number(&sync->manifest.files, choice->numbers);
    nodes_number(&sync->manifest.directories, choice->numbers);
    extents_subtract(&all, &survey->left_alone.inodes);
    extents_unite(&survey->in_use, &all);
    return true;
}

/* The target's inode tables show what has changed there, at a fraction of the cost of a walk. */
static int narrow(struct survey *survey)
{
    struct sync *sync = survey->sync;
    AUTO(extents_free) struct extents marks = {0};
    AUTO(extents_free) struct extents listed = {0};
    const struct inode_choice written = {&marks, &listed};
    if (!sync->knows_edits || !sync_is_whole(sync) || !sync->target.tree.kind->read_inodes)
        return 0;
    TRY(left_alone_find(sync, &sync->target.tree, &survey->left_alone));
    const struct inode_sieve sieve = {sync->target.tree.path, sync->target_node,
                                      choose_written(survey, &written) ? &written : NULL, passes_unvisited,
                                      survey};
    survey->is_narrow =
        !survey->left_alone.has_shared_name && unknown_inodes_locate(&sieve, &survey->entered);
    if (survey->is_narrow)
        extents_unite(&sync->inodes, &survey->in_use);
    return 0;
}

static void forget_unseen(const struct lookup *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        struct node *node = lookup_at(nodes, i);
        if (!(node->state & NODE_SEEN))
            node->id = 0;
    }
}

int sync_survey_target(struct sync *sync, bool lenient)
{
    const struct tree *tree = &sync->target.tree;
    struct manifest *manifest = &sync->manifest;
    AUTO(survey_free)
    struct survey survey = {.sync = sync,
                            .files = node_index_new(&manifest->files),
                            .directories = node_index_new(&manifest->directories)};
    AUTO_CLOSE int fd = directory_open(tree, sync->target_top, sync->part.to_path);
    struct visit top = {sync->part.to_path, "", fd, sync->target_top, sync->target_top.id, {0}};
    if (fd < 0 || fstat(fd, &top.found) < 0)
        return fail_errno("cannot examine %s", tree->name);
    /* A lenient survey is for measuring, which counts every file. */
    if (!lenient)
        TRY(narrow(&survey));
    if (!survey.is_narrow)
        sync_warm_target(sync);
    TRY(survey_inode(&survey, &top));
    TRY(walk_target(sync, lenient, survey_inode, &survey));
    forget_unseen(&manifest->files);
    forget_unseen(&manifest->directories);
    sync_doubt_names(sync);
    sync->can_sift = sync->knows_edits && !sync->must_walk && sync_is_whole(sync);
    /* After a power cut, data may have reached the disk without the times that would show it. */
    for (size_t i = 0; sync->origin.unfinished && i < manifest->large_files.count; i++)
        large_file_forget(manifest, ((struct large_file *)lookup_at(&manifest->large_files, i))->source);
    return 0;
}

/* Only for room: a file that is deleted here by mistake is copied again. */
static int delete_outdated(void *context, const struct visit *visit)
{
    struct sync *sync = context;
    const struct stat *copy = &visit->found;
    struct stat found;
    AUTO_FREE char *path = source_path(sync, visit);
    if (sync_skips(sync, &sync->target.tree, visit, path))
        return 1;
    if (S_ISDIR(copy->st_mode))
        return 0;
    struct handle source;
    if (fstatat(sync->source.fd, path + 1, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
        found.st_size >= copy->st_size && handle_at(sync->source.fd, path + 1, &source) == 0) {
        const struct node *node = node_find(&sync->manifest.files, source.id);
        if (node ? node->id == visit->id : sync->adopts || (sync->is_block_copy && source.id == visit->id))
            return 0;
    }
    return unlinkat(visit->directory, visit->name, 0) < 0 && errno != EPERM && errno != EROFS
               ? fail_errno("cannot delete %s from %s", visit->path, sync->target.tree.name)
               : 0;
}

int sync_make_room(struct sync *sync)
{
    sync_warm_target(sync);
    if (sync->source_top.id)
        TRY(walk_target(sync, false, delete_outdated, sync));
    return tree_flush(&sync->target.tree);
}
