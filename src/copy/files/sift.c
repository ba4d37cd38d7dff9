/*
 * Finding a round's changes in the source's inode tables: in the parts that marks name, or for a first round
 * in all. Only the directories that have changed are then read, on either disk. Such a first round stands
 * only if it has paired every inode of the one disk with the other's.
 */
#include "bootshift/fs/inode_tables.h"
#include "copy/files/sync.h"

struct sifting {
    struct sync *sync;
    uint64_t count, changed;
    struct handle lost_and_found; /* of the source */
    bool has_foreign_change;
    struct extents found, paired;      /* of the target: before the round, and with a source */
    struct extents files, directories; /* of the source: changed */
};

static void sifting_free(struct sifting *sifting)
{
    extents_free(&sifting->found);
    extents_free(&sifting->paired);
    extents_free(&sifting->files);
    extents_free(&sifting->directories);
}

static bool has_unchanged_twin(struct sync *sync, const struct stat *found)
{
    return !sync->origin.is_damaged && versions_contain(&sync->twins, file_version(found)) &&
           !is_near_instant(sync, found) && extents_touch(&sync->inodes, found->st_ino, 1) &&
           !extents_touch(&sync->edited, found->st_ino, 1) &&
           !(S_ISDIR(found->st_mode) && lookup_find(&sync->manifest.homes, found->st_ino));
}

/* Returns the inode of its copy if that is as this is, and otherwise 0. */
static uint64_t current_copy(struct sync *sync, const struct stat *found)
{
    const struct node *copy = copied_node(&sync->manifest, found->st_ino, S_ISDIR(found->st_mode));
    if (copy)
        return copy->version == file_version(found) ? copy->id : 0;
    return has_unchanged_twin(sync, found) ? found->st_ino : 0;
}

static void note_if_changed(void *context, const struct stat *found, uint64_t generation)
{
    struct sync *sync = context;
    (void)generation;
    if (!current_copy(sync, found) || extents_touch(&sync->again, found->st_ino, 1))
        extents_add(&sync->dirty, found->st_ino, 1);
}

int sift_marks(struct sync *sync, const struct fs_reader *reader)
{
    return sync->source.kind->changed_inodes(reader, &(struct inode_choice){&sync->unexamined, &sync->again},
                                             note_if_changed, sync);
}

/*
 * Whether this change hints at names that have moved in directories that do not show it. debugfs and the like
 * write inodes with neither a generation nor nanoseconds, and what leaves lost+found was put there by fsck.
 */
static bool is_foreign_change(const struct sifting *sifting, const struct stat *found, uint64_t generation)
{
    const struct sync *sync = sifting->sync;
    if (found->st_ino != sifting->lost_and_found.id && (generation || found->st_ctim.tv_nsec))
        return false;
    /* It is no hint if only the copy has changed. */
    const struct node *copy = copied_node(&sync->manifest, found->st_ino, S_ISDIR(found->st_mode));
    return copy ? copy->version : sync->twins.count && !versions_contain(&sync->twins, file_version(found));
}

static void sift(void *context, const struct stat *found, uint64_t generation)
{
    struct sifting *sifting = context;
    uint64_t copy = current_copy(sifting->sync, found);
    sifting->count++;
    if (copy) {
        extents_add(&sifting->paired, copy, 1);
    } else {
        extents_add(S_ISDIR(found->st_mode) ? &sifting->directories : &sifting->files, found->st_ino, 1);
        sifting->changed++;
        sifting->has_foreign_change |= is_foreign_change(sifting, found, generation);
    }
}

/* Returns whether each has a copy by now, or has gone. One that was excluded last time has none. */
static bool pair_changed(struct sifting *sifting, bool are_directories, struct extents *left_alone)
{
    const struct sync *sync = sifting->sync;
    struct extents *changed = are_directories ? &sifting->directories : &sifting->files;
    extents_subtract(changed, left_alone);
    FOR_EACH (range, changed)
        for (uint64_t id = range->start; id < range->end; id++) {
            const struct node *copy = copied_node(&sync->manifest, id, are_directories);
            struct stat found;
            if (copy)
                extents_add(&sifting->paired, copy->id, 1);
            else if (handle_stat(&sync->source, (struct handle){id, 0}, &found) == 0 ? found.st_nlink
                                                                                     : !errno_is_gone())
                return false;
        }
    return true;
}

/* fsck and debugfs add and remove names, and leave the directory its times. */
static int is_all_paired(struct sifting *sifting)
{
    struct sync *sync = sifting->sync;
    AUTO(left_alone_free) struct left_alone of_source = {0};
    AUTO(left_alone_free) struct left_alone of_target = {0};
    struct handle lost_and_found;
    TRY(left_alone_find(sync, &sync->source, &of_source));
    if (!pair_changed(sifting, false, &of_source.inodes) || !pair_changed(sifting, true, &of_source.inodes))
        return 0;
    /* What has lost its name waits among bootshift's own files. */
    TRY(left_alone_find(sync, &sync->target.tree, &of_target));
    if (handle_at(sync->target.tree.fd, "lost+found", &lost_and_found) == 0)
        extents_add(&of_target.ancestors, lost_and_found.id, 1);
    extents_subtract(&sifting->found, &sifting->paired);
    extents_subtract(&sifting->found, &of_target.inodes);
    extents_subtract(&sifting->found, &of_target.ancestors);
    return !sifting->found.count;
}

int sync_sifted(struct sync *sync)
{
    AUTO(sifting_free) struct sifting sifting = {.sync = sync};
    const struct partition_copy *copy = sync->copy;
    handle_at(sync->source.fd, "lost+found", &sifting.lost_and_found); /* there may be none */
    if (copy->stage || copy->rescue || sync->origin.unfinished || sync->origin.is_damaged ||
        sync->source.kind != sync->target.tree.kind ||
        !inode_tables_read(sync->source.kind, sync->source_node, NULL, sift, &sifting) ||
        sifting.has_foreign_change || sifting.changed > sifting.count / CHANGED_SHARE + CHANGED_ALLOWANCE)
        return 0;
    nodes_number(&sync->manifest.files, &sifting.found);
    nodes_number(&sync->manifest.directories, &sifting.found);
    extents_unite(&sifting.found, &sync->inodes);
    extents_unite(&sifting.found, &sync->edited);
    extents_unite(&sync->dirty, &sifting.files);
    extents_unite(&sync->dirty, &sifting.directories);
    return TRY(sync_dirty(sync)) ? is_all_paired(&sifting) : 0;
}
