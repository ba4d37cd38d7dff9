/* Looking over the target before the first round: what of the manifest still holds, and what room there is.
 */
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/unknown_inodes.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/fs/tree.h"
#include "copy/files/attributes.h"
#include "copy/files/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define REVISIT_LIMIT 2048

static bool is_skipped(struct sync *sync, const struct tree *tree, const struct visit *visit,
                       const char *path)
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

/* Its share, where it has several names. */
static uint64_t room_of(const struct stat *found)
{
    return (uint64_t)found->st_blocks * 512 /
           (S_ISDIR(found->st_mode) || !found->st_nlink ? 1 : found->st_nlink);
}

struct survey {
    struct sync *sync;
    uint32_t *by_target; /* the manifest's files */

    /* For a walk that enters only the directories in which something has changed. */
    bool is_narrow;
    struct extents entered, left_alone, listed_directories, in_use;
    bool has_shared_name; /* a file that is left alone may have another name, which is not */
};

static void survey_free(struct survey *survey)
{
    free(survey->by_target);
    extents_free(&survey->entered);
    extents_free(&survey->left_alone);
    extents_free(&survey->listed_directories);
    extents_free(&survey->in_use);
}

static uint64_t target_id(const struct sync *sync, uint32_t index)
{
    return ((const struct node *)lookup_at(&sync->manifest.files, index))->id;
}

static int compare_targets(const void *a, const void *b, void *sync)
{
    uint64_t first = target_id(sync, *(const uint32_t *)a), second = target_id(sync, *(const uint32_t *)b);
    return (first > second) - (first < second);
}

static struct node *find_by_target(const struct survey *survey, uint64_t id)
{
    const struct lookup *files = &survey->sync->manifest.files;
    size_t low = 0;
    for (size_t high = files->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (target_id(survey->sync, survey->by_target[middle]) < id)
            low = middle + 1;
        else
            high = middle;
    }
    struct node *node = low < files->count ? lookup_at(files, survey->by_target[low]) : NULL;
    return node && node->id == id ? node : NULL;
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
    if (*visit->name && is_skipped(sync, &sync->target.tree, visit, path))
        return 1;
    bool is_directory = S_ISDIR(visit->found.st_mode);
    struct directory_node *directory =
        is_directory ? node_find(&sync->manifest.directories, place_key(visit->parent.id, visit->name))
                     : NULL;
    struct node *node = !is_directory                                  ? find_by_target(survey, visit->id)
                        : directory && directory->node.id == visit->id ? &directory->node
                                                                       : NULL;
    bool is_as_left =
        node ? check_mark(sync, node, visit) : versions_contain(&sync->twins, file_version(&visit->found));
    if (directory && !is_as_left)
        directory->entries_hash = 0;
    if (sync->is_block_copy && !survey->is_narrow)
        extents_add(&sync->inodes, visit->id, 1);
    if (!is_as_left && sync->can_follow) {
        extents_add(&sync->edited, visit->id, 1);
        revisit(sync, path, strlen(path) - (is_directory ? 0 : strlen(visit->name) + 1));
    }
    sync->reclaimable_bytes += room_of(&visit->found);
    sync->reclaimable_inodes += is_directory || visit->found.st_nlink == 1;
    return survey->is_narrow && !extents_touch(&survey->entered, visit->id, 1);
}

static int note_left_alone(void *context, const struct visit *visit)
{
    struct survey *survey = context;
    const struct strings *spared = survey->sync->selection.spared;
    if (!path_lies_in(visit->path, "/" COPY_STATE_NAME) && !paths_cover(spared, visit->path))
        return !paths_lie_under(spared, visit->path);
    extents_add(&survey->left_alone, visit->id, 1);
    survey->has_shared_name |= !S_ISDIR(visit->found.st_mode) && visit->found.st_nlink > 1;
    return 0;
}

/* Whether survey_inode() would find it as we left it. If so, this does all that that would. */
static bool passes_unvisited(void *context, const struct stat *found)
{
    struct survey *survey = context;
    if (extents_touch(&survey->left_alone, found->st_ino, 1))
        return true;
    extents_add(&survey->in_use, found->st_ino, 1);
    struct node *node = S_ISDIR(found->st_mode) ? NULL : find_by_target(survey, found->st_ino);
    if (!node)
        return !extents_touch(&survey->listed_directories, found->st_ino, 1) &&
               versions_contain(&survey->sync->twins, file_version(found));
    if (node->mark != mark_of(found) || !node->version)
        return false;
    node->state = NODE_SEEN;
    return true;
}

/* A block copy's inode tables show what has changed there, at a fraction of the cost of a walk. */
static int narrow(struct survey *survey)
{
    struct sync *sync = survey->sync;
    const struct strings *excludes = sync->selection.excludes;
    if (!sync->is_block_copy || !sync->can_follow || !sync->is_live || (excludes && excludes->count))
        return 0;
    for (size_t i = 0; i < sync->manifest.directories.count; i++)
        extents_add(&survey->listed_directories,
                    ((struct node *)lookup_at(&sync->manifest.directories, i))->id, 1);
    TRY(walk_target(sync, false, note_left_alone, survey));
    const struct inode_sieve sieve = {sync->target.tree.path, sync->target_node, passes_unvisited, survey};
    survey->is_narrow = !survey->has_shared_name && unknown_inodes_locate(&sieve, &survey->entered);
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
    uint32_t *by_target = xalloc((manifest->files.count + 1) * sizeof(*by_target));
    AUTO(survey_free) struct survey survey = {.sync = sync, .by_target = by_target};
    AUTO_CLOSE int fd = directory_open(tree, sync->target_top, sync->part.to_path);
    struct visit top = {sync->part.to_path, "", fd, sync->target_top, sync->target_top.id, {0}};
    for (uint32_t i = 0; i < manifest->files.count; i++)
        by_target[i] = i;
    qsort_r(by_target, manifest->files.count, sizeof(*by_target), compare_targets, sync);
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
    /* After a power cut, data may have reached the disk without the times that would show it. */
    for (size_t i = 0; sync->origin.unfinished && i < manifest->large_files.count; i++)
        large_file_forget(manifest, ((struct large_file *)lookup_at(&manifest->large_files, i))->source);
    return 0;
}

struct counting {
    struct sync *sync;
    uint64_t bytes, inodes, due_bytes, due_inodes, new_bytes;
};

static int count_inode(void *context, const struct visit *visit)
{
    struct counting *counting = context;
    struct sync *sync = counting->sync;
    const struct stat *found = &visit->found;
    if (is_skipped(sync, &sync->source, visit, visit->path))
        return 1;
    bool is_directory = S_ISDIR(found->st_mode), is_current = false;
    const struct node *node = is_directory ? NULL : node_find(&sync->manifest.files, visit->id);
    bool is_there = node || (is_directory && lookup_find(&sync->manifest.homes, visit->id));
    struct handle source;
    if (is_there)
        is_current = is_directory || node->version == file_version(found);
    else if (sync->is_block_copy && handle_at(visit->directory, visit->name, &source) == 0)
        is_there = twin_find(sync, source, found, &is_current);
    bool counts = is_directory || found->st_nlink == 1;
    counting->bytes += room_of(found);
    counting->inodes += counts;
    counting->due_bytes += is_current ? 0 : room_of(found);
    counting->new_bytes += is_there || sync->adopts ? 0 : room_of(found);
    counting->due_inodes += !is_there;
    return 0;
}

int tree_free_room(const struct tree *tree, struct free_room *out)
{
    struct statvfs usage;
    if (fstatvfs(tree->fd, &usage) < 0)
        return fail_errno("cannot measure the filesystem on %s", tree->name);
    /* ext4 keeps 2%, and at most 16 MiB, from root too. The rest is for directories, the manifest and the
     * baseline. */
    uint64_t size = (uint64_t)usage.f_blocks * usage.f_frsize,
             free = (uint64_t)usage.f_bfree * usage.f_frsize;
    uint64_t files = usage.f_files - usage.f_ffree;
    uint64_t reserve =
        min_u64(size / 50, 16 * MIB) + MIB + (tree->kind->counts_files ? files * 128 : size / 100);
    *out = (struct free_room){
        .used_bytes = size - free,
        .used_inodes = files,
        .bytes = free - min_u64(free, reserve),
        .inodes = tree->kind->has_fixed_inodes ? usage.f_ffree - min_u64(usage.f_ffree, 16) : UINT32_MAX};
    return 0;
}

int sync_count_room(const struct syncs *syncs, const struct partition *to, struct free_room target,
                    struct files_room *out)
{
    const struct sync *first = syncs->items;
    struct counting counting = {0};
    struct free_room source, reclaimable = {0};
    TRY(tree_free_room(&first->source, &source));
    source.used_bytes += first->copy->facts ? first->copy->facts->unshared : 0;
    FOR_EACH (sync, syncs) {
        if (sync->to != to || !sync->source_top.id)
            continue;
        counting.sync = sync;
        TRY(inodes_walk_below(&sync->source, sync->source_top, sync->part.from_path, true, count_inode,
                              &counting));
        reclaimable.bytes += sync->reclaimable_bytes;
        reclaimable.inodes += sync->reclaimable_inodes;
    }
    /* Shared and compressed data count in full in each file, but not on the disk. */
    if (first->source.kind == filesystem_kind(to->fs.type) &&
        (counting.bytes > source.used_bytes || reclaimable.bytes > target.used_bytes)) {
        counting.new_bytes = 0;
        counting.bytes = min_u64(counting.bytes, source.used_bytes);
        counting.due_bytes = min_u64(counting.due_bytes, counting.bytes);
    }
    uint64_t bytes = target.bytes + min_u64(reclaimable.bytes, target.used_bytes),
             inodes = target.inodes + reclaimable.inodes;
    *out = (struct files_room){.due = counting.due_bytes,
                               .new_bytes = counting.new_bytes,
                               .missing_bytes = counting.bytes - min_u64(counting.bytes, bytes),
                               .missing_inodes = counting.inodes - min_u64(counting.inodes, inodes),
                               .holds_new = min_u64(counting.new_bytes, counting.due_bytes) <= target.bytes &&
                                            counting.due_inodes <= target.inodes,
                               .holds_both =
                                   counting.due_bytes <= target.bytes && counting.due_inodes <= target.inodes,
                               .spare = target.bytes - min_u64(target.bytes, counting.due_bytes)};
    return 0;
}

/* Only for room: a file that is deleted here by mistake is copied again. */
static int delete_outdated(void *context, const struct visit *visit)
{
    struct sync *sync = context;
    const struct stat *copy = &visit->found;
    struct stat found;
    AUTO_FREE char *path = source_path(sync, visit);
    if (is_skipped(sync, &sync->target.tree, visit, path))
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
