/* The end of a file sync, which needs nothing but the target. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/sync/file_sync.h"
#include "bootshift/sync/set_aside.h"
#include "sync/block_sync.h"
#include "sync/stage.h"

static const struct filesystem *kind_of(const struct file_sync_partition *partition)
{
    return filesystem_kind(partition->to->fs.type);
}

static int put_tree_in_place(const struct file_sync *file_sync, const struct file_sync_partition *partition)
{
    struct part part = partition->part;
    struct partition_copy copy = {.target = file_sync->target,
                                  .parts = &(struct parts){&part, part.directory != NULL},
                                  .target_table = file_sync->target_table,
                                  .from = partition->from,
                                  .to = partition->to,
                                  .origin = partition->origin};
    COPY_STRING(copy.compression, partition->compression);
    return copy_files_commit(&copy);
}

static int put_fat_in_place(const struct file_sync *file_sync, const struct file_sync_partition *partition,
                            struct volumes *volumes)
{
    AUTO_FREE char *directory = stage_fat_directory(partition->to);
    struct fat_copy files = {.staged_in = directory,
                             .region = region_of(file_sync->target, partition->to),
                             .totals = &(struct copy_totals){0}};
    TRY(volumes_get(volumes, file_sync->stage, &files.source));
    TRY(volumes_get(volumes, partition->to->number, &files.target));
    return fat_make_changes(&partition->changes, &files);
}

/* Until it is edited, a FAT is as its source. So is a partition of unknown content. */
static int list_shared(const struct open_disk *target, const struct file_sync_partition *partition)
{
    AUTO(versions_free) struct versions versions = {0};
    TRY(baseline_read_versions(target, partition->to, &versions));
    return baseline_save_shared(target, partition->to, partition->from, &versions);
}

static int finish(const struct file_sync *file_sync, const struct file_sync_ending *ending)
{
    FOR_EACH (partition, &file_sync->partitions)
        if (file_sync->stage && kind_of(partition)->holds_tree)
            TRY(put_tree_in_place(file_sync, partition));
        else if (file_sync->stage && !filesystem_find(partition->to->fs.type))
            TRY(block_sync_commit(file_sync, partition));
    AUTO(volumes_release)
    struct volumes *volumes = volumes_open(file_sync->target, file_sync->target_table, true);
    const struct open_disk target = {file_sync->target, file_sync->target_table, volumes};
    FOR_EACH (partition, &file_sync->partitions) {
        if (file_sync->stage && kind_of(partition)->holds_plain_files)
            TRY(put_fat_in_place(file_sync, partition, volumes));
        if (kind_of(partition)->holds_plain_files || baseline_is_opaque(target.table, partition->to))
            TRY(list_shared(&target, partition));
    }
    TRY(edits_apply(&ending->edits, volumes));
    TRY(lineage_write(&target, &ending->lineage));
    TRY(baseline_note_edits(&target));
    FOR_EACH (partition, &file_sync->partitions) {
        struct volume *volume;
        if (kind_of(partition)->holds_tree && TRY(volumes_get(volumes, partition->to->number, &volume)))
            TRY(stamp_set(volume));
    }
    TRY(volumes_close(&volumes));
    return file_sync->stage ? stage_clear(file_sync->target, file_sync->target_table, file_sync->stage, false)
                            : 0;
}

int file_sync_commit(struct file_sync *file_sync, const struct file_sync_ending *ending)
{
    if (file_sync->stage) {
        TRY(interrupt_check());
        file_sync->has_begun = true;
        TRY(stage_save(file_sync, ending));
        progress_step("Putting the new files in place");
    }
    return finish(file_sync, ending);
}

/* Somebody may have mounted the disk since, and found yesterday's files. */
static int save_later_work(const struct staged *staged, struct strings *set_aside)
{
    const struct file_sync *file_sync = &staged->file_sync;
    AUTO(volumes_release)
    struct volumes *volumes = volumes_open(file_sync->target, file_sync->target_table, true);
    const struct partition *saved = NULL;
    FOR_EACH (partition, &file_sync->partitions) {
        struct volume *volume;
        struct origin origin;
        if (partition->to == saved || !kind_of(partition)->holds_tree ||
            !TRY(volumes_get(volumes, partition->to->number, &volume)))
            continue;
        AUTO_FREE char *place = part_origin_place(&partition->part, volume_directory(volume));
        TRY(origin_read(place, &origin));
        if (origin.manifest == partition->origin.manifest && !origin.unfinished)
            continue;
        TRY(set_aside_copies_of_later(volume, staged->saved, set_aside));
        saved = partition->to;
    }
    return volumes_close(&volumes);
}

int file_sync_resume(const struct medium *target, const struct table *table, unsigned stage, int64_t *instant,
                     struct strings *set_aside)
{
    AUTO(staged_free) struct staged staged = {0};
    if (!TRY(stage_load(target, table, stage, &staged)))
        return 0;
    progress_step("Finishing the copy to %s that was cut short", target->path);
    TRY(save_later_work(&staged, set_aside));
    TRY(finish(&staged.file_sync, &staged.ending));
    *instant = staged.ending.lineage.items[0].instant;
    return 1;
}
