/* A file sync, partition by partition: the room, and the copying. */
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/fs/mount.h"
#include "bootshift/sync/file_sync.h"
#include "sync/block_sync.h"
#include "sync/stage.h"

static int describe_copy(struct file_sync *file_sync, struct file_sync_partition *partition,
                         struct parts *parts, struct partition_copy *out)
{
    bool is_mounted = false;
    FOR_EACH (each, &file_sync->partitions) {
        AUTO(users_free) struct users mounted = {0};
        if (each->from != partition->from)
            continue;
        is_mounted |= TRY(partition_mount_find(file_sync->target, each->to, &mounted));
        if (each->part.directory)
            part_copy(&each->part, LIST_APPEND(parts));
    }
    *out = (struct partition_copy){.source = file_sync->source,
                                   .target = file_sync->target,
                                   .from = partition->from,
                                   .to = partition->to,
                                   .tolerate_outrun = file_sync->tolerate_outrun,
                                   .reuse = true,
                                   .stage = file_sync->stage,
                                   .follow = !is_mounted,
                                   .parts = parts,
                                   .target_table = file_sync->target_table,
                                   .excludes = partition->excludes,
                                   .spared = &partition->spared,
                                   .totals = &file_sync->totals};
    return 0;
}

static int sync_tree(struct file_sync *file_sync, struct file_sync_partition *partition, bool is_tight)
{
    AUTO(parts_free) struct parts parts = {0};
    struct partition_copy copy;
    TRY(describe_copy(file_sync, partition, &parts, &copy));
    copy.make_room = is_tight && !file_sync->stage;
    int status = copy_files(&copy);
    FOR_EACH (each, &file_sync->partitions)
        if (each->from == partition->from) {
            each->origin = copy.origin;
            each->write_mark = copy.write_mark;
            each->followed = copy.followed;
            COPY_STRING(each->compression, copy.compression);
        }
    if (copy.freeze_seconds > file_sync->freeze_seconds)
        file_sync->freeze_seconds = copy.freeze_seconds;
    return status;
}

struct fat_job {
    struct file_sync *file_sync;
    struct file_sync_partition *partition;
};

static int stage_fat(const struct fat_job *job, struct volume *source, struct volumes *target)
{
    const struct fat_changes *changes = &job->partition->changes;
    AUTO_FREE char *directory = stage_fat_directory(job->partition->to);
    struct volume *stage;
    TRY(volumes_get(target, job->file_sync->stage, &stage));
    AUTO_FREE char *real = xformat("%s%s", volume_directory(stage), directory);
    /* An attempt that the source's writers spoilt may have left some. */
    TRY(RUN("rm", "-rf", "--one-file-system", real));
    TRY(volume_make_directory(stage, directory));
    FOR_EACH (change, changes) {
        AUTO_FREE char *path = xformat("%s/%zu", directory, (size_t)(change - changes->items));
        if (!change->is_removal)
            TRY(volume_copy(source, change->path, stage, path));
        job->file_sync->totals.bytes_read += change->size;
        job->file_sync->totals.bytes_written += change->size;
    }
    return 0;
}

static int attempt_fat(struct partition_copy *copy, const struct source_access *access)
{
    const struct fat_job *job = copy->context;
    struct file_sync *file_sync = job->file_sync;
    struct file_sync_partition *partition = job->partition;
    struct fat_copy files = {.region = region_of(file_sync->target, partition->to),
                             .totals = &file_sync->totals};
    fat_changes_free(&partition->changes);
    AUTO(fat_writes_free) struct fat_writes writes = {0};
    const struct medium *card = file_sync->source;
    bool is_followed = follower_ask_writes(card, card, partition->from, &writes.source) &&
                       follower_ask_writes(card, file_sync->target, partition->to, &writes.target);
    TRY(fat_find_changes(&access->region, &files.region, &partition->spared, true,
                         is_followed ? &writes : NULL, &partition->changes));
    if (!partition->changes.count)
        return 0;
    AUTO(volumes_release)
    struct volumes *source = volumes_open(file_sync->source, file_sync->source_table, false);
    AUTO(volumes_release)
    struct volumes *target = volumes_open(file_sync->target, file_sync->target_table, true);
    TRY(volumes_get(source, partition->from->number, &files.source));
    if (file_sync->stage) {
        TRY(stage_fat(job, files.source, target));
    } else {
        TRY(volumes_get(target, partition->to->number, &files.target));
        TRY(fat_make_changes(&partition->changes, &files));
    }
    return volumes_close(&target);
}

static int sync_fat(struct file_sync *file_sync, struct file_sync_partition *partition)
{
    AUTO(source_access_close) struct source_access access = {0};
    struct partition_copy copy = {.source = file_sync->source,
                                  .from = partition->from,
                                  .context = &(struct fat_job){file_sync, partition}};
    TRY(source_access_open(copy.source, copy.from, &access));
    TRY(copy_while_quiet(&copy, &access, attempt_fat));
    partition->origin = copy.origin;
    partition->write_mark = copy.write_mark;
    return 0;
}

/* Without a replay of its journal, which would write to it, its files are not what was last saved. */
static int check_source_is_clean(const struct file_sync *file_sync, const struct partition *from)
{
    AUTO(source_access_close) struct source_access access = {0};
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    struct fs_facts facts = {0};
    TRY(source_access_open(file_sync->source, from, &access));
    struct fs_reader reader = region_reader(&access.region);
    if (!access.mount && filesystem->survey)
        TRY(filesystem->survey(&reader, false, &facts));
    if (facts.unclean ||
        (!access.mount && filesystem->needs_replay && TRY(filesystem->needs_replay(&access.region))))
        return with_remedy(
            refuse("partition %u of %s was not cleanly unmounted", from->number, file_sync->source->path),
            "Mount and unmount it once. Run fsck on it if that does not help.");
    return 0;
}

static int measure_fat(const struct file_sync *file_sync, const struct file_sync_partition *partition,
                       struct files_room *room)
{
    AUTO(fat_changes_free) struct fat_changes changes = {0};
    const struct region from = region_of(file_sync->source, partition->from),
                        to = region_of(file_sync->target, partition->to);
    TRY(fat_find_changes(&from, &to, &partition->spared, false, NULL, &changes));
    uint64_t needed = changes.peak_bytes + to.size / 128;
    room->due = changes.due_bytes;
    if (room->due && needed > to.size)
        return refuse("partition %u of %s is too small by %s", partition->to->number, file_sync->target->path,
                      format_size(needed - to.size).text);
    return 0;
}

static int refuse_in_place(const struct file_sync *file_sync, int status)
{
    with_remedy(
        status,
        "Delete files from either disk; or let the changes be made at once, so that an interruption leaves "
        "%s a mixture of old and new until they have been finished from %s.",
        file_sync->target->path, file_sync->source->path);
    COPY_STRING(error_last()->guard, guard_names[GUARD_IN_PLACE]);
    return status;
}

static int measure_blocks(const struct file_sync *file_sync, const struct file_sync_partition *partition)
{
    const struct partition *from = partition->from, *to = partition->to;
    if (block_sync_takes(partition) && from->size > to->size)
        return refuse("partition %u of %s is smaller than partition %u of %s", to->number,
                      file_sync->target->path, from->number, file_sync->source->path);
    return 0;
}

/* `wanted_spare` is copy_files_measure()'s. The rooms are in step with the partitions. */
static int measure(struct file_sync *file_sync, size_t index, uint64_t wanted_spare, struct files_room *rooms)
{
    struct file_sync_partition *partition = &file_sync->partitions.items[index];
    struct files_room *room = &rooms[index];
    AUTO(parts_free) struct parts parts = {0};
    const struct filesystem *filesystem = filesystem_kind(partition->from->fs.type);
    struct partition_copy copy;
    *room = (struct files_room){.holds_both = true};
    if (file_sync_continues(file_sync, partition))
        return 0;
    if (!partition->part.directory && filesystem_find(partition->from->fs.type) &&
        !streq(partition->from->fs.type, partition->to->fs.type))
        return refuse("partition %u of %s has no counterpart on %s", partition->from->number,
                      file_sync->source->path, file_sync->target->path);
    if (!filesystem_find(partition->from->fs.type))
        return measure_blocks(file_sync, partition);
    if (!filesystem->holds_tree)
        return filesystem->holds_plain_files ? measure_fat(file_sync, partition, room) : 0;
    TRY(check_source_is_clean(file_sync, partition->from));
    TRY(describe_copy(file_sync, partition, &parts, &copy));
    for (size_t i = 0; i < index; i++)
        copy.promised += file_sync->partitions.items[i].to == partition->to ? rooms[i].new_bytes : 0;
    TRY(copy_files_measure(&copy, wanted_spare, room));
    TRY(with_remedy(copy_files_check_room(room), "Delete files from %s, until they fit on %s.",
                    file_sync->source->path, file_sync->target->path));
    if (file_sync->stage && !room->holds_new)
        return refuse_in_place(file_sync,
                               refuse("partition %u of %s has no room for the new files beside the old",
                                      room->partition, file_sync->target->path));
    return 0;
}

int file_sync_measure(struct file_sync *file_sync, uint64_t *bytes)
{
    AUTO_FREE struct files_room *rooms = xalloc((file_sync->partitions.count + 1) * sizeof(*rooms));
    *bytes = 0;
    for (size_t i = 0; i < file_sync->partitions.count; i++) {
        TRY(measure(file_sync, i, UINT64_MAX, rooms));
        *bytes += rooms[i].due;
    }
    return 0;
}

int file_sync_run(struct file_sync *file_sync)
{
    AUTO_FREE struct files_room *rooms = xalloc((file_sync->partitions.count + 1) * sizeof(*rooms));
    for (size_t i = 0; i < file_sync->partitions.count; i++)
        TRY(measure(file_sync, i, 0, rooms));
    if (file_sync->stage)
        TRY(stage_clear(file_sync->target, file_sync->target_table, file_sync->stage, true));
    file_sync->has_begun = !file_sync->stage;
    for (size_t i = 0; i < file_sync->partitions.count; i++) {
        struct file_sync_partition *partition = &file_sync->partitions.items[i];
        const struct filesystem *filesystem = filesystem_kind(partition->from->fs.type);
        if (file_sync_continues(file_sync, partition) ||
            (!filesystem->holds_tree && !filesystem->holds_plain_files && !block_sync_takes(partition)))
            continue;
        progress_step("Bringing partition %u of %s up to date", partition->to->number,
                      file_sync->target->path);
        TRY(partition_reach(file_sync->target, partition->to, true));
        int status = filesystem->holds_tree          ? sync_tree(file_sync, partition, !rooms[i].holds_both)
                     : filesystem->holds_plain_files ? sync_fat(file_sync, partition)
                                                     : block_sync_run(file_sync, partition);
        /* How much of a large file has changed shows only in the copying. */
        bool may_lack_room =
            file_sync->stage && (rooms[i].spare < rooms[i].due || block_sync_takes(partition));
        if (status < 0)
            return may_lack_room ? refuse_in_place(file_sync, status) : status;
    }
    return 0;
}

int follow_run(const struct follow *follow)
{
    return follower_serve(follow->source, follow->table, follow->ready, follow->context);
}

int follow_is_running(const struct medium *source)
{
    return follower_find(source);
}

int follow_stop(const struct medium *source)
{
    return follower_stop(source);
}
