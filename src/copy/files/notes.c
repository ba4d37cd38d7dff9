/* What a finished copy keeps for the next: the manifest, with each inode as we left it, and the baseline. */
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/fs/inode_tables.h"
#include "bootshift/fs/labels.h"
#include "copy/files/job.h"

#include <string.h>

struct marking {
    struct node_index index;
    struct versions *left;
};

static void mark(struct node *node, const struct stat *found, struct versions *left)
{
    node->mark = mark_of(found) & 0xffffff;
    node->state = NODE_MARKED;
    *LIST_APPEND(left) = file_version(found);
}

static void mark_from_table(void *context, const struct stat *found, uint64_t generation)
{
    const struct marking *marking = context;
    struct node *node = node_index_find(&marking->index, found->st_ino);
    if (node && node->generation == generation)
        mark(node, found, marking->left);
}

/* Only for speed: whatever this leaves is examined by its handle. */
static void mark_from_tables(const struct sync *sync, const char *device, const struct lookup *nodes,
                             struct versions *left)
{
    AUTO(extents_free) struct extents ids = {0};
    if (!sync->target.tree.kind->read_inodes)
        return;
    struct marking marking = {node_index_new(nodes), left};
    nodes_number(nodes, &ids);
    extents_bridge(&ids, 64);
    inode_tables_read(sync->target.tree.kind, device, &(struct inode_choice){.numbers = &ids},
                      mark_from_table, &marking);
    node_index_free(&marking.index);
}

/* `left` gets the versions of those that it looks at: the ones that we have changed, or with `all` every one.
 */
static int take_marks_anew(const struct sync *sync, const char *device, const struct lookup *nodes, bool all,
                           struct versions *left)
{
    if (all)
        mark_from_tables(sync, device, nodes, left);
    for (size_t i = 0; i < nodes->count; i++) {
        struct node *node = lookup_at(nodes, i);
        struct stat found;
        if (node->id && node->state != NODE_MARKED && (all || node->state & NODE_TOUCHED)) {
            if (handle_stat(&sync->target.tree, node_handle(node), &found) == 0)
                mark(node, &found, left);
            else if (errno_is_gone())
                node->id = 0;
            else
                return target_failure(&sync->target, "examine", node_handle(node));
        }
        node->state = 0;
    }
    return interrupt_check();
}

/* Its twin stands for a directory that was only passed on the way. Listed, it would count as changed. */
static void forget_passed(const struct lookup *directories)
{
    for (size_t i = 0; i < directories->count; i++) {
        struct directory_node *directory = lookup_at(directories, i);
        if (!directory->source && !directory->node.version)
            directory->node.id = 0;
    }
}

int job_note_files(const struct job *job, struct sync *sync, const char *manifest_path)
{
    const char *top = sync->target.tree.path, *own = sync->to->fs.uuid, *source = sync->copy->from->fs.uuid;
    const char *device = job_destination(job, sync)->mount.node;
    const struct copied_list of_target = {top, own, source, sync->part.key},
                             of_source = {top, source, own, sync->part.key};
    struct manifest *manifest = &sync->manifest;
    AUTO(versions_free) struct versions left = {0};
    AUTO(versions_free) struct versions taken = {0};
    /* Versions that are gone do no harm, until there are many. */
    uint64_t listed = baseline_count_copied(of_target);
    bool starts_anew = !listed || listed > 2 * (manifest->files.count + manifest->directories.count);
    /* Until its data is written, the table has a file's earlier size. */
    TRY(tree_flush(&sync->target.tree));
    /* A name that comes or goes changes a ctime too. But a stage may have waited while others wrote. */
    TRY(take_marks_anew(sync, device, &manifest->files, starts_anew || !sync->target.is_replaying, &left));
    TRY(take_marks_anew(sync, device, &manifest->directories, starts_anew && !sync->target.is_replaying,
                        &left));
    if (sync->twins.count)
        forget_passed(&manifest->directories);
    TRY(manifest_save(manifest, manifest_path, manifest_id(sync->copy->from->fs.uuid, &sync->copy->origin)));
    manifest_into_versions(manifest, &taken);
    AUTO_FREE char *directory = xformat("%s/" COPY_STATE_NAME "/" BASELINE_NAME, top);
    TRY(directory_make(directory, 0700));
    TRY(label_apply(top, directory + strlen(top), false));
    TRY(baseline_save_copied(of_source, &taken));
    versions_free(&taken);
    if (!starts_anew)
        TRY(baseline_load_copied(of_target, &left));
    return baseline_save_copied(of_target, &left);
}
