/* Levelling, partition by partition: the room, what others changed on the target, and the stamps. */
#include "bootshift/clone/level.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/copy/follower.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/mount.h"
#include "clone/level/level_fat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct level_partition *level_add(struct level *level, unsigned number)
{
    struct level_partition *partition = LIST_APPEND(&level->partitions);
    partition->number = number;
    return partition;
}

void level_free(struct level *level)
{
    FOR_EACH (partition, &level->partitions) {
        strings_free(&partition->spared);
        strings_free(&partition->ignored);
        strings_free(&partition->changed_on_target);
    }
    free_pointer(&level->partitions.items);
    level->partitions.count = 0;
}

struct tree_job {
    struct level *level;
    struct level_partition *partition;
    struct partition_copy copy;
    bool is_untouched; /* nobody has mounted the target for writing since its stamp */

    /* While the target is searched. */
    const char *source_top, *target_top;
    struct origin origin;
    struct strings foreign; /* those of the changes that are there to be set aside */
};

static bool is_exempt(const struct tree_job *job, const char *path, bool is_directory)
{
    return paths_cover(&job->partition->spared, path) || paths_cover(&job->partition->ignored, path) ||
           patterns_hide(job->partition->excludes, path, is_directory);
}

static bool examine(const char *top, const char *path, struct stat *out)
{
    AUTO_FREE char *real = xformat("%s%s", top, path);
    return lstat(real, out) == 0;
}

/* What the source has had since before the copy, and the target no longer has. */
static int note_removed(struct tree_job *job, const char *directory)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_FREE char *real = xformat("%s%s", job->source_top, directory);
    TRY(directory_list(real, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", streq(directory, "/") ? "" : directory, *name);
        struct stat found;
        if (!examine(job->target_top, path, &found) && examine(job->source_top, path, &found) &&
            change_time(&found) < job->origin.instant && !is_exempt(job, path, S_ISDIR(found.st_mode)))
            strings_add(&job->partition->changed_on_target, path);
    }
    return 0;
}

static int note_change(void *context, const char *path, const struct stat *found)
{
    struct tree_job *job = context;
    struct stat original;
    bool is_directory = S_ISDIR(found->st_mode);
    if (is_exempt(job, path, is_directory))
        return TREE_SKIP;
    bool has_original = examine(job->source_top, path, &original);
    if (is_directory && has_original && S_ISDIR(original.st_mode))
        return job->origin.unfinished ? TREE_GO_ON : note_removed(job, path);
    if (is_directory &&
        (paths_lie_under(&job->partition->spared, path) || paths_lie_under(&job->partition->ignored, path)))
        return TREE_GO_ON;
    /* The source's own ctime, if its clock was once ahead; or the work of a run that was cut short. */
    if (has_original && original.st_size == found->st_size && original.st_mode == found->st_mode &&
        memcmp(&original.st_mtim, &found->st_mtim, sizeof(found->st_mtim)) == 0 &&
        (job->origin.unfinished || change_time(&original) == change_time(found)))
        return TREE_GO_ON;
    strings_add(&job->partition->changed_on_target, path);
    strings_add(&job->foreign, path);
    return TREE_SKIP;
}

static int set_aside(const struct tree_job *job, struct volume *volume, const char *path)
{
    AUTO_FREE char *aside = NULL;
    TRY(level_find_aside(job->level, volume, path, &aside));
    AUTO_FREE char *from = xformat("%s%s", job->target_top, path);
    AUTO_FREE char *to = xformat("%s%s", job->target_top, aside);
    struct stat found;
    /* A file with further names would be overwritten through them, and a locked one or another subvolume's
     * cannot move. */
    if (examine(job->target_top, path, &found) && (S_ISDIR(found.st_mode) || found.st_nlink == 1) &&
        rename(from, to) == 0)
        return 0;
    return with_context(RUN("cp", "-aT", "--reflink=auto", from, to), "cannot set %s aside", path);
}

/* The stamp that ends this tells the next run, should this one be cut short, whose the later changes are. */
static int handle_foreign_changes(void *context, const char *source_top, const char *target_top)
{
    struct tree_job *job = context;
    const struct table *table = job->level->target_table;
    const char *tops[PARTITION_LIMIT] = {0};
    tops[job->copy.to - table->items] = job->target_top = target_top;
    job->source_top = source_top;
    AUTO(volumes_release) struct volumes *files = volumes_over_directories(table, tops);
    struct origin of_source;
    struct volume *volume;
    int64_t since;
    TRY(volumes_get(files, job->partition->number, &volume));
    TRY(stamp_read_time(target_top, &since));
    TRY(origin_read(target_top, &job->origin));
    TRY(origin_read(source_top, &of_source));
    if (!of_source.instant)
        TRY(stamp_read_time(source_top, &of_source.instant));
    /* On the way back to the original, whatever is newer than the copy's instant is on the original alone. */
    if (of_source.instant > since) {
        since = job->origin.instant = of_source.instant;
        job->is_untouched = false;
    }
    if (!job->is_untouched)
        TRY(stamp_walk_later(target_top, since, note_change, job));
    FOR_EACH (path, &job->foreign)
        if (job->level->aside)
            TRY(set_aside(job, volume, *path));
    return stamp_set(job->level->target, job->copy.to, volume);
}

static int describe_job(struct level *level, struct level_partition *partition, struct tree_job *job)
{
    AUTO(volumes_release) struct volumes *files = volumes_open(level->target, level->target_table, false);
    AUTO(users_free) struct users mounted = {0};
    struct volume *volume;
    *job = (struct tree_job){.level = level,
                             .partition = partition,
                             .copy = {.source = level->source,
                                      .target = level->target,
                                      .from = table_find(level->source_table, partition->number),
                                      .to = table_find(level->target_table, partition->number),
                                      .tolerate_outrun = level->tolerate_outrun,
                                      .reuse = true,
                                      .excludes = partition->excludes,
                                      .spared = &partition->spared,
                                      .before_first_round = handle_foreign_changes,
                                      .context = job,
                                      .totals = &level->totals}};
    TRY(volumes_get(files, partition->number, &volume));
    job->is_untouched = !TRY(partition_mount_find(level->target, job->copy.to, &mounted)) &&
                        TRY(stamp_is_untouched(level->target, job->copy.to, volume));
    /* Where there is no count of mounts there are no twins either, and the manifest shows every change. */
    job->copy.follow = job->is_untouched || !filesystem_find(job->copy.to->fs.type)->read_use;
    return 0;
}

static int level_tree(struct level *level, struct level_partition *partition, bool is_tight)
{
    struct tree_job job;
    TRY(describe_job(level, partition, &job));
    job.copy.make_room = is_tight;
    int status = copy_files(&job.copy);
    strings_free(&job.foreign);
    partition->instant = job.copy.origin.instant;
    partition->write_mark = job.copy.write_mark;
    partition->followed = job.copy.followed;
    if (job.copy.freeze_seconds > level->freeze_seconds)
        level->freeze_seconds = job.copy.freeze_seconds;
    return status;
}

enum way {
    WAY_NONE,
    WAY_TREE,
    WAY_FAT
};

static int choose_way(const struct level *level, unsigned number)
{
    const struct partition *from = table_find(level->source_table, number),
                           *to = table_find(level->target_table, number);
    if (!from || !to || !streq(from->fs.type, to->fs.type))
        return refuse("partition %u of %s has no counterpart on %s", number, level->source->path,
                      level->target->path);
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    if (from->extended || filesystem_kind(from->fs.type)->holds_swap)
        return WAY_NONE;
    if (filesystem)
        return filesystem->holds_tree ? WAY_TREE : WAY_FAT;
    note_add(level->notes, NOTE_WARNING, "not-levelled",
             "Partition %u holds no filesystem that bootshift knows, and stays as it was copied.", number);
    return WAY_NONE;
}

/* Without a replay of its journal, which would write to it, its files are not what was last saved. */
static int check_source_is_clean(const struct level *level, const struct partition *from)
{
    AUTO(source_access_close) struct source_access access = {0};
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    struct fs_facts facts = {0};
    TRY(source_access_open(level->source, from, &access));
    struct fs_reader reader = site_reader(&access.site);
    if (!access.mount && filesystem->survey)
        TRY(filesystem->survey(&reader, false, &facts));
    if (facts.unclean ||
        (!access.mount && filesystem->needs_replay && TRY(filesystem->needs_replay(&access.site))))
        return with_remedy(
            refuse("partition %u of %s was not cleanly unmounted", from->number, level->source->path),
            "Run fsck on it, or mount and unmount it once.");
    return 0;
}

/* `wanted_spare` is copy_files_measure()'s. */
static int measure(struct level *level, struct level_partition *partition, uint64_t wanted_spare,
                   struct files_room *room)
{
    struct tree_job job;
    int way = TRY(choose_way(level, partition->number));
    *room = (struct files_room){.holds_both = true};
    if (level->aside && !strings_contain(&partition->spared, level->aside))
        strings_add(&partition->spared, level->aside);
    /* Measuring a FAT reads all of it, and what fits the source fits a partition as large. */
    if (way == WAY_FAT && !wanted_spare &&
        table_find(level->target_table, partition->number)->size >=
            table_find(level->source_table, partition->number)->size)
        return 0;
    if (way != WAY_TREE)
        return way == WAY_FAT ? fat_level(level, partition, &room->due) : 0;
    TRY(check_source_is_clean(level, table_find(level->source_table, partition->number)));
    TRY(describe_job(level, partition, &job));
    TRY(copy_files_measure(&job.copy, wanted_spare, room));
    return with_remedy(copy_files_check_room(&job.copy, room), "Delete files from %s, until they fit on %s.",
                       level->source->path, level->target->path);
}

int level_measure(struct level *level, uint64_t *bytes)
{
    struct files_room room;
    *bytes = 0;
    FOR_EACH (partition, &level->partitions) {
        TRY(measure(level, partition, UINT64_MAX, &room));
        *bytes += room.due;
    }
    return 0;
}

static int stamp_partition(const struct medium *medium, const struct table *table, struct volumes *volumes,
                           const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct volume *volume;
    if (filesystem && filesystem->holds_plain_files)
        return fat_stamp(medium, table, volumes, partition->number);
    return filesystem && filesystem->holds_tree && TRY(volumes_get(volumes, partition->number, &volume))
               ? stamp_set(medium, partition, volume)
               : 0;
}

/* Before it is edited, a FAT is as its source. */
static int list_fat(const struct level *level, const struct open_disk *target, unsigned number)
{
    AUTO(versions_free) struct versions versions = {0};
    const struct partition *partition = table_find(target->table, number);
    if (!filesystem_kind(partition->fs.type)->holds_plain_files)
        return 0;
    TRY(baseline_read_versions(target, partition, &versions));
    return baseline_save_shared(target, partition, table_find(level->source_table, number)->fs.uuid,
                                &versions);
}

int level_run(struct level *level)
{
    AUTO_FREE struct files_room *rooms = xalloc((level->partitions.count + 1) * sizeof(*rooms));
    for (size_t i = 0; i < level->partitions.count; i++)
        TRY(measure(level, &level->partitions.items[i], 0, &rooms[i]));
    level->has_begun = true;
    /* FAT comes last: its list is on one of the others, whose count of mounts must be looked at first. */
    for (int way = WAY_TREE; way <= WAY_FAT; way++)
        for (size_t i = 0; i < level->partitions.count; i++) {
            struct level_partition *partition = &level->partitions.items[i];
            if (TRY(choose_way(level, partition->number)) != way)
                continue;
            progress_step("Bringing partition %u of %s up to date", partition->number, level->target->path);
            TRY(way == WAY_TREE ? level_tree(level, partition, !rooms[i].holds_both)
                                : fat_level(level, partition, NULL));
            strings_sort(&partition->changed_on_target);
        }
    AUTO(volumes_release) struct volumes *files = volumes_open(level->target, level->target_table, true);
    FOR_EACH (partition, &level->partitions)
        TRY(list_fat(level, &(struct open_disk){level->target, level->target_table, files},
                     partition->number));
    FOR_EACH (partition, &level->partitions)
        TRY(stamp_partition(level->target, level->target_table, files,
                            table_find(level->target_table, partition->number)));
    return volumes_close(&files);
}

int level_stamp(const struct medium *medium, const struct table *table, struct volumes *volumes)
{
    FOR_EACH (partition, table)
        TRY(stamp_partition(medium, table, volumes, partition));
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
