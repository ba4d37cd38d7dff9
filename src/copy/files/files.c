/* Copying a filesystem file by file, where its blocks would not do: from the mounts to the manifest. */
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/fat_files.h"
#include "bootshift/copy/follower.h"
#include "copy/files/job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT_MANIFEST "manifest.next"
#define JOURNAL "journal"

static int remove_state_file(const struct sync *sync, const char *name)
{
    AUTO_FREE char *path = xformat(COPY_STATE_NAME "/%s%s", name, sync->part.key);
    AUTO(name_close) struct held_name file = {0};
    if (TRY(name_find_beneath(sync->target.tree.path, path, &file)) &&
        unlinkat(file.directory, file.name, 0) < 0 && errno != ENOENT)
        return fail_errno("cannot delete /%s from %s", path, sync->target.tree.name);
    return tree_flush(&sync->target.tree);
}

static int make_state_path(struct sync *sync, const char *name, char **path)
{
    AUTO_FREE char *own = sync_state_name(sync, name);
    return target_state_path(&sync->target, own, path);
}

static int write_origin(const struct sync *sync, const struct origin *origin)
{
    AUTO_FREE char *place = part_origin_place(&sync->part, sync->target.tree.path);
    TRY(origin_write(place, origin));
    return tree_flush(&sync->target.tree);
}

/* The origin goes last: it names the manifest, and says that the files are whole. */
static int seal(const struct job *job, struct sync *sync)
{
    struct origin *origin = &sync->copy->origin;
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *final_path = sync_state_file(sync, MANIFEST);
    TRY(make_state_path(sync, MANIFEST ".new", &path));
    TRY(target_tidy(&sync->target));
    TRY(job_note_files(job, sync, path));
    TRY(tree_flush(&sync->target.tree));
    if (rename(path, final_path) < 0)
        return fail_errno("cannot save the manifest on %s", sync->target.tree.name);
    origin->sealed = epoch_nanoseconds();
    COPY_STRING(origin->source, sync->copy->from->fs.uuid);
    return write_origin(sync, origin);
}

static int mark_unfinished(const struct sync *sync)
{
    struct origin origin = sync->origin;
    origin.unfinished = true;
    return write_origin(sync, &origin);
}

static int run_rounds(struct job *job, const struct source_access *access)
{
    struct partition_copy *copy = job->copy;
    TRY(sync_in_rounds(&job->syncs, access));
    copy->origin.was_live = job->syncs.items[0].is_live;
    copy->origin.history = filesystem_history(copy->source, copy->from);
    copy->origin.excluded = hash_patterns(copy->excludes);
    TRY(random_fill(&copy->origin.manifest, sizeof(copy->origin.manifest)));
    FOR_EACH (sync, &job->syncs) {
        if (sync->damaged.count)
            inodes_name(&sync->source, &sync->damaged, &copy->damaged_files);
        if (sync->damaged.count && !copy->damaged_files.count)
            strings_add(&copy->damaged_files, "/");
    }
    return 0;
}

/* `journals` counts their bytes. */
static int close_stage(struct sync *sync, uint64_t *journals)
{
    AUTO_FREE char *manifest = sync_state_file(sync, NEXT_MANIFEST);
    struct free_room room;
    *journals += sync->target.journal.written + sync->target.journal.pending.size;
    TRY(journal_finish(&sync->target.journal));
    /* Playing it takes no more room than it holds data. */
    TRY(tree_free_room(&sync->target.tree, &room));
    if (room.bytes < *journals)
        return fail("%s lacks %s of room to put the changes in place", sync->target.tree.name,
                    format_size(*journals - room.bytes).text);
    TRY(manifest_save(&sync->manifest, manifest,
                      manifest_id(sync->copy->from->fs.uuid, &sync->copy->origin)));
    return target_lock(&sync->target);
}

static int stage(struct job *job, const struct source_access *access)
{
    FOR_EACH (sync, &job->syncs) {
        AUTO_FREE char *journal = NULL;
        TRY(make_state_path(sync, JOURNAL, &journal));
        TRY(journal_create(journal, &sync->target.journal));
    }
    TRY(run_rounds(job, access));
    FOR_EACH (destination, &job->destinations) {
        uint64_t journals = 0;
        FOR_EACH (sync, &job->syncs)
            if (sync->to == destination->to)
                TRY(close_stage(sync, &journals));
    }
    return 0;
}

static int discard_stage(struct job *job)
{
    FOR_EACH (sync, &job->syncs) {
        read_back_free(&sync->target.read_back);
        journal_close(&sync->target.journal);
        TRY(remove_state_file(sync, JOURNAL));
        TRY(remove_state_file(sync, NEXT_MANIFEST));
        TRY(target_tidy(&sync->target));
    }
    return 0;
}

static int make_filesystem(const struct partition_copy *copy, const struct partition *to,
                           const struct source_access *access)
{
    const struct filesystem *filesystem = filesystem_find(to->fs.type);
    struct region model =
        filesystem == filesystem_find(copy->from->fs.type) ? access->region : (struct region){0};
    return filesystem->make(&(struct fs_make){model, region_of(copy->target, to), &to->fs, copy->facts});
}

/* The copy must compress as the source does, or it may not fit. */
static void choose_compression(struct partition_copy *copy, const struct source_access *access)
{
    const char *option = access->mount ? strstr(access->mount->options, "compress") : NULL;
    if (!filesystem_kind(copy->from->fs.type)->compresses)
        return;
    if (!option)
        option = copy->facts && copy->facts->compression ? copy->facts->compression : "";
    snprintf(copy->compression, sizeof(copy->compression), "%.*s", (int)strcspn(option, ","), option);
}

static int prepare_targets(struct job *job, const struct source_access *access)
{
    const struct partition_copy *copy = job->copy;
    if (copy->reuse)
        TRY(job_match_features(job, access, true));
    FOR_EACH (destination, &job->destinations)
        if (!copy->reuse)
            TRY(make_filesystem(copy, destination->to, access));
    TRY(job_open_source(job, access));
    TRY(job_open_targets(job, true));
    if (copy->reuse)
        TRY(discard_stage(job));
    FOR_EACH (sync, &job->syncs) {
        if (!copy->stage)
            TRY(mark_unfinished(sync));
        if (!copy->reuse)
            continue;
        TRY(job_recognise_target(job, sync));
        if (copy->make_room)
            TRY(sync_make_room(sync));
        TRY(sync_survey_target(sync, false));
    }
    return 0;
}

static int copy_tree(struct partition_copy *copy, const struct source_access *access)
{
    AUTO(job_release) struct job job = {0};
    job_begin(copy, &job);
    choose_compression(copy, access);
    TRY(prepare_targets(&job, access));
    if (!copy->stage) {
        TRY(run_rounds(&job, access));
        FOR_EACH (sync, &job.syncs)
            TRY(seal(&job, sync));
    } else {
        int status = stage(&job, access);
        struct error cause = *error_last();
        if (status < 0) {
            discard_stage(&job);
            *error_last() = cause;
            return status;
        }
    }
    TRY(job_close_targets(&job));
    if (copy->followed)
        follower_forget(copy->source, access->mount);
    return 0;
}

static int commit(const struct job *job, struct sync *sync)
{
    const struct partition_copy *copy = job->copy;
    if (sync->origin.manifest == copy->origin.manifest && !sync->origin.unfinished)
        return 0;
    AUTO_FREE char *journal = sync_state_file(sync, JOURNAL);
    AUTO_FREE char *manifest = sync_state_file(sync, NEXT_MANIFEST);
    if (!TRY(manifest_load(manifest, manifest_id(copy->from->fs.uuid, &copy->origin), &sync->manifest)))
        return fault("partition %u of %s has lost the files of its update", sync->to->number,
                     copy->target->path);
    TRY(mark_unfinished(sync));
    TRY(target_replay(&sync->target, journal));
    TRY(target_lock(&sync->target));
    TRY(tree_flush(&sync->target.tree));
    /* It cannot be played again once the pool has been emptied. */
    TRY(remove_state_file(sync, JOURNAL));
    TRY(seal(job, sync));
    return remove_state_file(sync, NEXT_MANIFEST);
}

int copy_files_commit(struct partition_copy *copy)
{
    AUTO(job_release) struct job job = {0};
    job_begin(copy, &job);
    TRY(job_open_targets(&job, true));
    FOR_EACH (sync, &job.syncs)
        TRY(commit(&job, sync));
    return job_close_targets(&job);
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
    TRY(make_filesystem(copy, copy->to, access));
    TRY(fat_find_changes(&access->region, &files.region, NULL, true, NULL, &changes));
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
        return make_filesystem(copy, copy->to, &access);
    origin_take_instant(&copy->origin);
    if (copy->was_mounted && copy->rescue)
        copy->consistency = CONSISTENCY_NONE;
    else if (copy->was_mounted && filesystem->holds_tree)
        return copy_tree(copy, &access);
    return copy_while_quiet(copy, &access, filesystem->holds_tree ? copy_tree : rebuild_fat);
}
