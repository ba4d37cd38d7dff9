/* Copying a filesystem file by file, where its blocks would not do: from the mounts to the manifest. */
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/copy/fat_files.h"
#include "bootshift/copy/follower.h"
#include "bootshift/fs/labels.h"
#include "bootshift/fs/mount.h"
#include "copy/files/sync.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MANIFEST "manifest"
#define NEXT_MANIFEST "manifest.next"
#define JOURNAL "journal"

struct job {
    struct private_mount source, target;
    struct sync sync;
    bool is_new;
};

#define JOB_CLOSED(of)                                                                                       \
    ((struct job){                                                                                           \
        PRIVATE_MOUNT_CLOSED, PRIVATE_MOUNT_CLOSED, {.copy = (of), .manifest = manifest_new()}, false})

static void job_release(struct job *job)
{
    struct sync *sync = &job->sync;
    target_close(&sync->target);
    tree_close(&sync->source);
    selection_free(&sync->selection);
    manifest_free(&sync->manifest);
    strings_free(&sync->revisit);
    versions_free(&sync->twins);
    struct extents *sets[] = {&sync->inodes, &sync->edited, &sync->dirty,
                              &sync->again,  &sync->marks,  &sync->damaged};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        extents_free(sets[i]);
    free(sync->queue.items);
    free(sync->buffers);
    text_free(&sync->path);
    private_mount_release(&job->target);
    private_mount_release(&job->source);
}

static int open_target(struct job *job, bool writable)
{
    const struct partition_copy *copy = job->sync.copy;
    TRY(private_mount_open(copy->target, copy->to, writable, writable ? copy->compression : NULL,
                           &job->target));
    TRY(target_open(job->target.path, copy->target->path, &job->sync.target));
    if (job->sync.target.tree.kind->has_disk_addresses)
        job->sync.target.read_back.disk = region_of(copy->target, copy->to);
    return origin_read(job->target.path, &job->sync.origin);
}

static int close_target(struct job *job)
{
    target_close(&job->sync.target);
    return private_mount_close(&job->target);
}

static int open_source(struct job *job, const struct source_access *access)
{
    struct sync *sync = &job->sync;
    const struct partition_copy *copy = sync->copy;
    struct free_room room;
    TRY(copy_files_check_kernel());
    TRY(private_mount_open(copy->source, copy->from, false, NULL, &job->source));
    TRY(tree_open(job->source.path, copy->source->path, &sync->source));
    TRY(tree_free_room(&sync->source, &room));
    sync->source_node = job->source.node;
    sync->disk = sync->source.kind->is_read_from_disk && !copy->rescue ? &access->region : NULL;
    sync->is_live = access->mount && access->mount->writable;
    sync->selection = (struct selection){.excludes = copy->excludes, .spared = copy->spared};
    /* Whatever the size of the data, its hashes take up a few MiB. */
    sync->large_size = max_u64(2 * MIB, room.used_bytes / 8192);
    for (sync->least_chunk = 16 * KIB;
         sync->least_chunk < MIB && room.used_bytes / sync->least_chunk > MIB / 2;)
        sync->least_chunk *= 2;
    sync->buffers = xalloc_aligned(2 * MIB);
    return 0;
}

static char *state_file(const struct job *job, const char *name)
{
    return xformat("%s/" COPY_STATE_NAME "/%s", job->target.path, name);
}

/* A manifest holds for one source only. */
static uint64_t manifest_id(const struct partition_copy *copy, const struct origin *origin)
{
    return origin->manifest ? place_key(origin->manifest, copy->from->fs.uuid) : 0;
}

static int recognise_target(struct job *job)
{
    struct sync *sync = &job->sync;
    const struct partition_copy *copy = sync->copy;
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    AUTO_FREE char *path = state_file(job, MANIFEST);
    struct region source = region_of(copy->source, copy->from), target = region_of(copy->target, copy->to);
    sync->has_manifest = TRY(manifest_load(path, manifest_id(copy, &sync->origin), &sync->manifest));
    sync->is_block_copy = filesystem->are_twins && TRY(filesystem->are_twins(&source, &target));
    if (sync->is_block_copy && copy->follow)
        TRY(baseline_load_shared(job->target.path, copy->to->fs.uuid, copy->from->fs.uuid, &sync->twins));
    /* Without that list, nothing but a comparison shows which of them somebody has changed. */
    sync->can_follow = copy->follow && (!sync->is_block_copy || sync->twins.count);
    sync->adopts = !sync->has_manifest && !sync->is_block_copy;
    if (filesystem->warm)
        filesystem->warm(job->target.node); /* only for speed */
    return 0;
}

static int remove_state_file(const struct job *job, const char *name)
{
    AUTO_FREE char *path = xformat(COPY_STATE_NAME "/%s", name);
    AUTO(name_close) struct held_name file = {0};
    if (TRY(name_find_beneath(job->target.path, path, &file)) && unlinkat(file.directory, file.name, 0) < 0 &&
        errno != ENOENT)
        return fail_errno("cannot delete /" COPY_STATE_NAME "/%s from %s", name, job->sync.target.tree.name);
    return tree_flush(&job->sync.target.tree);
}

/* `left` gets the versions of those that it looks at: the ones that we have changed, or with `all` every one.
 */
static int take_marks_anew(const struct sync *sync, const struct lookup *nodes, bool all,
                           struct versions *left)
{
    for (size_t i = 0; i < nodes->count; i++) {
        struct node *node = lookup_at(nodes, i);
        struct stat found;
        if (node->id && (all || node->state & NODE_TOUCHED)) {
            if (handle_stat(&sync->target.tree, node_handle(node), &found) == 0) {
                node->mark = mark_of(&found) & 0xffffff;
                if (left)
                    *LIST_APPEND(left) = file_version(&found);
            } else if (errno_is_gone()) {
                node->id = 0;
            } else {
                return target_failure(&sync->target, "examine", node_handle(node));
            }
        }
        node->state = 0;
    }
    return interrupt_check();
}

/* Saves the manifest with the marks taken anew, and then the baseline's two lists, for which it makes way. */
static int note_files(struct job *job, const char *manifest_path)
{
    struct sync *sync = &job->sync;
    const char *top = job->target.path, *own = sync->copy->to->fs.uuid, *source = sync->copy->from->fs.uuid;
    AUTO(versions_free) struct versions left = {0};
    AUTO(versions_free) struct versions taken = {0};
    /* Versions that are gone do no harm, until there are many. */
    uint64_t listed = baseline_count_copied(top, own, source);
    bool starts_anew = !listed || listed > 2 * sync->manifest.files.count;
    /* A name that comes or goes changes a ctime too. But a stage may have waited while others wrote. */
    TRY(take_marks_anew(sync, &sync->manifest.files, starts_anew || !sync->target.is_replaying, &left));
    TRY(take_marks_anew(sync, &sync->manifest.directories, false, NULL));
    TRY(manifest_save(&sync->manifest, manifest_path, manifest_id(sync->copy, &sync->copy->origin)));
    manifest_into_versions(&sync->manifest, &taken);
    AUTO_FREE char *directory = state_file(job, BASELINE_NAME);
    TRY(directory_make(directory, 0700));
    TRY(label_apply(top, directory + strlen(top), false));
    TRY(baseline_save_copied(top, source, own, &taken));
    versions_free(&taken);
    if (!starts_anew)
        TRY(baseline_load_copied(top, own, source, &left));
    return baseline_save_copied(top, own, source, &left);
}

/* The origin goes last: it names the manifest, and says that the files are whole. */
static int seal(struct job *job)
{
    struct sync *sync = &job->sync;
    struct origin *origin = &sync->copy->origin;
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *final_path = state_file(job, MANIFEST);
    TRY(target_state_path(&sync->target, MANIFEST ".new", &path));
    TRY(target_tidy(&sync->target));
    /* A new copy's inodes are all looked at, and many have left memory by now. */
    if (job->is_new && filesystem_find(sync->copy->to->fs.type)->warm)
        filesystem_find(sync->copy->to->fs.type)->warm(job->target.node);
    TRY(note_files(job, path));
    TRY(tree_flush(&sync->target.tree));
    if (rename(path, final_path) < 0)
        return fail_errno("cannot save the manifest on %s", sync->target.tree.name);
    origin->sealed = epoch_nanoseconds();
    COPY_STRING(origin->source, sync->copy->from->fs.uuid);
    TRY(origin_write(job->target.path, origin));
    return tree_flush(&sync->target.tree);
}

static int mark_unfinished(struct job *job)
{
    struct origin origin = job->sync.origin;
    origin.unfinished = true;
    TRY(origin_write(job->target.path, &origin));
    return tree_flush(&job->sync.target.tree);
}

static int run_rounds(struct job *job, const struct source_access *access)
{
    struct sync *sync = &job->sync;
    TRY(sync_in_rounds(sync, access));
    sync->copy->origin.was_live = sync->is_live;
    TRY(random_fill(&sync->copy->origin.manifest, sizeof(sync->copy->origin.manifest)));
    if (sync->damaged.count)
        inodes_name(&sync->source, &sync->damaged, &sync->copy->damaged_files);
    if (sync->damaged.count && !sync->copy->damaged_files.count)
        strings_add(&sync->copy->damaged_files, "/");
    return 0;
}

static int stage(struct job *job, const struct source_access *access)
{
    struct sync *sync = &job->sync;
    AUTO_FREE char *journal = NULL;
    AUTO_FREE char *manifest = state_file(job, NEXT_MANIFEST);
    TRY(target_state_path(&sync->target, JOURNAL, &journal));
    TRY(journal_create(journal, &sync->target.journal));
    TRY(run_rounds(job, access));
    uint64_t journal_size = sync->target.journal.written + sync->target.journal.pending.size;
    struct free_room room;
    TRY(journal_finish(&sync->target.journal));
    /* Playing it takes no more room than it holds data. */
    TRY(tree_free_room(&sync->target.tree, &room));
    if (room.bytes < journal_size)
        return fail("%s lacks %s of room to put the changes in place", sync->target.tree.name,
                    format_size(journal_size - room.bytes).text);
    TRY(manifest_save(&sync->manifest, manifest, manifest_id(sync->copy, &sync->copy->origin)));
    return target_lock(&sync->target);
}

static int discard_stage(struct job *job)
{
    read_back_free(&job->sync.target.read_back);
    journal_close(&job->sync.target.journal);
    TRY(remove_state_file(job, JOURNAL));
    TRY(remove_state_file(job, NEXT_MANIFEST));
    return target_tidy(&job->sync.target);
}

static int make_filesystem(const struct partition_copy *copy, const struct source_access *access)
{
    const struct filesystem *filesystem = filesystem_find(copy->to->fs.type);
    struct region model =
        filesystem == filesystem_find(copy->from->fs.type) ? access->region : (struct region){0};
    return filesystem->make(
        &(struct fs_make){model, region_of(copy->target, copy->to), &copy->to->fs, copy->facts});
}

static int match_features(const struct partition_copy *copy, const struct source_access *access, bool writes)
{
    const struct filesystem *filesystem = filesystem_kind(copy->to->fs.type);
    struct region region = region_of(copy->target, copy->to);
    AUTO(users_free) struct users mounted = {0};
    if (!filesystem->match_features || filesystem != filesystem_kind(copy->from->fs.type) ||
        !TRY(with_context(filesystem->match_features(&access->region, &region, false), "partition %u",
                          copy->to->number)))
        return 0;
    if (TRY(partition_mount_find(copy->target, copy->to, &mounted)))
        return with_remedy(refuse("partition %u of %s needs a feature of the source's, and is mounted",
                                  copy->to->number, copy->target->path),
                           "Unmount it.");
    return writes ? filesystem->match_features(&access->region, &region, true) : 0;
}

/* The copy must compress as the source does, or it may not fit. */
static void choose_compression(struct partition_copy *copy, const struct source_access *access)
{
    const char *option = access->mount ? strstr(access->mount->options, "compress") : NULL;
    if (!filesystem_kind(copy->to->fs.type)->compresses)
        return;
    if (!option)
        option = copy->facts && copy->facts->compression ? copy->facts->compression : "";
    snprintf(copy->compression, sizeof(copy->compression), "%.*s", (int)strcspn(option, ","), option);
}

static int copy_tree(struct partition_copy *copy, const struct source_access *access)
{
    AUTO(job_release) struct job job = JOB_CLOSED(copy);
    struct sync *sync = &job.sync;
    choose_compression(copy, access);
    job.is_new = !copy->reuse;
    TRY(job.is_new ? make_filesystem(copy, access) : match_features(copy, access, true));
    TRY(open_source(&job, access));
    TRY(open_target(&job, true));
    if (copy->reuse)
        TRY(discard_stage(&job));
    if (!copy->stage)
        TRY(mark_unfinished(&job));
    if (copy->reuse) {
        TRY(recognise_target(&job));
        if (copy->make_room)
            TRY(sync_make_room(sync));
        TRY(sync_survey_target(sync, false));
    }
    if (!copy->stage) {
        TRY(run_rounds(&job, access));
        TRY(seal(&job));
    } else {
        int status = stage(&job, access);
        struct error cause = *error_last();
        if (status < 0) {
            discard_stage(&job);
            *error_last() = cause;
            return status;
        }
    }
    TRY(close_target(&job));
    if (copy->followed)
        follower_forget(copy->source, access->mount);
    return 0;
}

int copy_files_commit(struct partition_copy *copy)
{
    AUTO(job_release) struct job job = JOB_CLOSED(copy);
    struct sync *sync = &job.sync;
    TRY(open_target(&job, true));
    if (sync->origin.manifest == copy->origin.manifest && !sync->origin.unfinished)
        return close_target(&job);
    AUTO_FREE char *journal = state_file(&job, JOURNAL);
    AUTO_FREE char *manifest = state_file(&job, NEXT_MANIFEST);
    if (!TRY(manifest_load(manifest, manifest_id(copy, &copy->origin), &sync->manifest)))
        return fault("partition %u of %s has lost the files of its update", copy->to->number,
                     copy->target->path);
    TRY(mark_unfinished(&job));
    TRY(target_replay(&sync->target, journal));
    TRY(target_lock(&sync->target));
    TRY(tree_flush(&sync->target.tree));
    /* It cannot be played again once the pool has been emptied. */
    TRY(remove_state_file(&job, JOURNAL));
    TRY(seal(&job));
    TRY(remove_state_file(&job, NEXT_MANIFEST));
    return close_target(&job);
}

static int count_marks(const struct partition_copy *copy, const struct source_access *access,
                       const struct origin *origin, uint64_t *bytes)
{
    AUTO(extents_free) struct extents marks = {0};
    AUTO(extents_free) struct extents unneeded = {0};
    AUTO(fs_map_free) struct fs_map map = {0};
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    struct fs_reader reader = region_reader(&access->region);
    if (!copy->follow || !access->mount || origin->unfinished ||
        !TRY(follower_ask(copy->source, access->mount, origin, &marks)))
        return 0;
    if (filesystem->map && filesystem->map(&reader, false, &map) == 0) {
        extents_unite(&unneeded, &marks);
        extents_subtract(&unneeded, &map.needed);
        extents_subtract(&marks, &unneeded);
    }
    *bytes = extents_size(&marks);
    return 1;
}

int copy_files_measure(struct partition_copy *copy, uint64_t wanted_spare, struct files_room *out)
{
    AUTO(source_access_close) struct source_access access = {0};
    AUTO(job_release) struct job job = JOB_CLOSED(copy);
    struct free_room source, target;
    TRY(source_access_open(copy->source, copy->from, &access));
    TRY(match_features(copy, &access, false));
    TRY(open_source(&job, &access));
    TRY(open_target(&job, false));
    TRY(tree_free_room(&job.sync.source, &source));
    TRY(tree_free_room(&job.sync.target.tree, &target));
    *out = (struct files_room){.due = source.used_bytes + (copy->facts ? copy->facts->unshared : 0),
                               .holds_new = true,
                               .holds_both = true};
    bool is_ample = target.inodes >= source.used_inodes || !job.sync.target.tree.kind->has_fixed_inodes;
    if (wanted_spare == UINT64_MAX || !is_ample || target.bytes < out->due + wanted_spare) {
        if (job.sync.is_live && copy->follow)
            TRY(tree_flush(&job.sync.source));
        bool is_counted = TRY(count_marks(copy, &access, &job.sync.origin, &out->due));
        if (!is_counted || target.bytes < 2 * out->due || target.inodes < out->due / 128) {
            const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
            if (filesystem->warm && !copy->rescue)
                filesystem->warm(job.source.node);
            TRY(recognise_target(&job));
            TRY(sync_survey_target(&job.sync, true));
            return sync_count_room(&job.sync, out);
        }
    }
    out->spare = target.bytes - out->due;
    return 0;
}

int copy_files_check_room(const struct partition_copy *copy, const struct files_room *room)
{
    if (room->missing_bytes)
        return with_remedy(refuse("partition %u of the target is too small by %s", copy->to->number,
                                  format_size(room->missing_bytes).text),
                           "Delete files, or leave some out with --exclude. What the target already has of "
                           "those must be deleted there by hand.");
    if (room->missing_inodes)
        return with_remedy(refuse("partition %u of the target has %llu inodes too few", copy->to->number,
                                  (unsigned long long)room->missing_inodes),
                           "Delete files, or make a new clone, which gets enough.");
    return 0;
}

static int open_alone(const struct medium *medium, const struct partition *partition, bool writable,
                      struct table *table, struct volumes **volumes, struct volume **out)
{
    table->items[table->count++] = *partition;
    *volumes = volumes_open(medium, table, writable);
    return volumes_get(*volumes, partition->number, out);
}

static int rebuild_fat(struct partition_copy *copy, const struct source_access *access)
{
    AUTO_FREE struct table *tables = xalloc(2 * sizeof(*tables));
    AUTO(volumes_release) struct volumes *source = NULL;
    AUTO(volumes_release) struct volumes *target = NULL;
    AUTO(fat_changes_free) struct fat_changes changes = {0};
    struct fat_copy files = {.region = region_of(copy->target, copy->to), .totals = copy->totals};
    TRY(make_filesystem(copy, access));
    TRY(fat_find_changes(&access->region, &files.region, NULL, true, &changes));
    TRY(open_alone(copy->source, copy->from, false, &tables[0], &source, &files.source));
    TRY(open_alone(copy->target, copy->to, true, &tables[1], &target, &files.target));
    TRY(fat_make_changes(&changes, &files));
    return volumes_close(&target);
}

int copy_files(struct partition_copy *copy)
{
    AUTO(source_access_close) struct source_access access = {0};
    TRY(source_access_open(copy->source, copy->from, &access));
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    copy->was_mounted = access.mount && access.mount->writable;
    if (filesystem->holds_swap)
        return make_filesystem(copy, &access);
    origin_take_instant(&copy->origin);
    if (copy->was_mounted && copy->rescue)
        copy->consistency = CONSISTENCY_NONE;
    else if (copy->was_mounted && filesystem->holds_tree)
        return copy_tree(copy, &access);
    return copy_while_quiet(copy, &access, filesystem->holds_tree ? copy_tree : rebuild_fat);
}
