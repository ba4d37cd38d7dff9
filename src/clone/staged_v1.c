/*
 * Finishes an update that bootshift 0.1 staged as files on the target, under a mark of version 1, and that
 * was then cut short. Nothing writes this format any more.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/journal.h"
#include "bootshift/fs/mount.h"
#include "clone/steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAGE "/" COPY_STATE_NAME "/update"
#define EDITED_FILE_LIMIT ((size_t)512 * MIB)

/* The record is a journal of the structs below, as they lay in memory. */
enum {
    RECORD_JOB = 1,
    RECORD_SOURCE_PARTITION,
    RECORD_PARTITION
};

struct job_record {
    uint64_t seed, source_size;
    uint32_t source_kind, source_sector_size, root, resizable, bus, allowed, consistency;
    uint8_t has_system, keep_ids, rescue, source_is_running;
    char source_id[40], source_name[64], drive_name[64];
    uint8_t boot_code[440];
};

struct stored_partition {
    uint32_t number, padding;
    uint64_t start, size;
    char type[40], partuuid[40], name[112];
    uint8_t bootable, extended, more_padding[6];
    uint64_t attributes;
    char fs_type[32], fs_uuid[48], fs_label[260], last_padding[4];
};

struct stored_copy {
    struct stored_partition to;
    int64_t instant;
    char source[48], boot[40];
    int64_t uptime, sealed;
    uint64_t manifest;
    uint8_t was_live, unfinished, padding[6];
    char compression[32];
    uint8_t is_tree, by_files, was_mounted, last_padding[5];
};

_Static_assert(sizeof(struct job_record) == 656 && sizeof(struct stored_partition) == 576 &&
                   sizeof(struct stored_copy) == 744,
               "the layout is on disks");
_Static_assert(TABLE_MBR == 1 && TABLE_GPT == 2 && CONSISTENCY_FILES == 2 && CONSISTENCY_NONE == 3 &&
                   BUS_SD == 1 && BUS_EMMC == 2 && BUS_USB == 3 && BUS_NVME == 4 && BUS_SATA == 5,
               "these numbers are on disks");

/* By bit. */
static const char *const stored_guards[] = {
    "firmware-update", "missing-init", "missing-modules", "newer-target",  "no-card",      "root-only-source",
    "shared-id",       "still-needed", "unchecked-trim",  "unseen-loader", "broken-source"};

struct partition_record {
    struct partition to;
    struct origin origin;
    char compression[32];
    bool is_tree, by_files, was_mounted;
};

struct staged_v1 {
    struct job_record job;
    struct partition_record *items;
    size_t count;
    const char *top; /* of the partition that holds the stage, while the boot files are edited */
    unsigned edit_count;
};

void staged_v1_free(struct staged_v1 **staged)
{
    if (*staged)
        free((*staged)->items);
    free_pointer(staged);
}

#define TAKE_STRING(to, from) snprintf(to, sizeof(to), "%.*s", (int)sizeof(from) - 1, from)

static struct partition parse_partition(const void *data)
{
    struct stored_partition stored;
    memcpy(&stored, data, sizeof(stored));
    struct partition partition = {.number = stored.number,
                                  .start = stored.start,
                                  .size = stored.size,
                                  .bootable = stored.bootable,
                                  .extended = stored.extended,
                                  .attributes = stored.attributes};
    TAKE_STRING(partition.type, stored.type);
    TAKE_STRING(partition.partuuid, stored.partuuid);
    TAKE_STRING(partition.name, stored.name);
    TAKE_STRING(partition.fs.type, stored.fs_type);
    TAKE_STRING(partition.fs.uuid, stored.fs_uuid);
    TAKE_STRING(partition.fs.label, stored.fs_label);
    return partition;
}

static struct partition_record parse_copy(const void *data)
{
    struct stored_copy stored;
    memcpy(&stored, data, sizeof(stored));
    struct partition_record record = {.to = parse_partition(&stored.to),
                                      .origin = {.instant = stored.instant,
                                                 .uptime = stored.uptime,
                                                 .sealed = stored.sealed,
                                                 .manifest = stored.manifest,
                                                 .was_live = stored.was_live,
                                                 .unfinished = stored.unfinished},
                                      .is_tree = stored.is_tree,
                                      .by_files = stored.by_files,
                                      .was_mounted = stored.was_mounted};
    TAKE_STRING(record.origin.source, stored.source);
    TAKE_STRING(record.origin.boot, stored.boot);
    TAKE_STRING(record.compression, stored.compression);
    return record;
}

static guard_set parse_guards(uint32_t bits)
{
    guard_set allowed = 0;
    for (size_t bit = 0; bit < COUNT_OF(stored_guards); bit++)
        for (unsigned which = 0; which < GUARD_COUNT; which++)
            if (bits >> bit & 1 && streq(guard_names[which], stored_guards[bit]))
                allowed |= GUARD_BIT(which);
    return allowed;
}

static int mount_stage(const struct clone *clone, unsigned number, bool writable, struct private_mount *out)
{
    return private_mount_open(&clone->target, table_find(&clone->plan.layout.table, number), writable, NULL,
                              out);
}

static int take_record(void *context, const struct change *record, const void *data)
{
    struct clone *clone = context;
    struct table *source = &clone->facts.source_table;
    if (record->kind == RECORD_JOB && record->size == sizeof(struct job_record))
        memcpy(&clone->staged->job, data, record->size);
    else if (record->kind == RECORD_SOURCE_PARTITION && record->size == sizeof(struct stored_partition) &&
             source->count < PARTITION_LIMIT)
        source->items[source->count++] = parse_partition(data);
    else if (record->kind == RECORD_PARTITION && record->size == sizeof(struct stored_copy))
        *LIST_APPEND(clone->staged) = parse_copy(data);
    else
        return refuse("the update of %s was begun by another version of bootshift", clone->target.path);
    return 0;
}

/* Returns 1 if that partition holds the record of the update that the mark stands for. */
static int read_record(struct clone *clone, const struct partition *partition)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    if (!filesystem || !filesystem->holds_tree)
        return 0;
    /* It was flushed and unmounted before the mark was written, so it shows without a replay of the journal.
     */
    TRY(mount_stage(clone, partition->number, false, &mount));
    AUTO_FREE char *path = xformat("%s" STAGE "/record", mount.path);
    clone->facts.source_table.count = clone->staged->count = 0;
    free_pointer(&clone->staged->items);
    return TRY(journal_replay(path, take_record, clone)) && clone->staged->job.seed == clone->facts.mark.seed;
}

static int restore_job(struct clone *clone)
{
    const struct job_record *job = &clone->staged->job;
    struct table *source = &clone->facts.source_table, *table = &clone->plan.layout.table;
    source->kind = (enum table_kind)job->source_kind;
    source->disk_size = job->source_size;
    source->sector_size = job->source_sector_size;
    COPY_STRING(source->id, job->source_id);
    COPY_STRING(clone->source.drive.name, job->source_name);
    memcpy(table->first_sector, job->boot_code, sizeof(job->boot_code));
    clone->plan.input = (struct plan_input){
        .source = source, .root = job->root, .seed = job->seed, .options.keep_ids = job->keep_ids};
    clone->plan.layout.resizable = job->resizable;
    clone->facts.chain.has_system = job->has_system;
    clone->facts.source_is_running = job->source_is_running;
    clone->request.rescue = job->rescue;
    clone->request.update = true;
    clone->outcome.consistency = (enum consistency)job->consistency;
    clone->plan.retarget = (struct retarget){.table = table,
                                             .bus = (enum bus)job->bus,
                                             .allowed = parse_guards(job->allowed),
                                             .has_own_record = true,
                                             .drive_name = *job->drive_name ? job->drive_name : NULL};
    FOR_EACH (record, clone->staged) {
        const struct partition *to = table_find(table, record->to.number);
        if (!to || to->start != record->to.start || to->size != record->to.size ||
            !table_find(source, to->number))
            return fault("the partitions of %s are not those that its update began with", clone->target.path);
        table->items[to - table->items].fs = record->to.fs;
        mapping_add(&clone->plan.layout.mapping, table_find(source, to->number), to);
        clone->plan.layout.steps[to - table->items].method = record->is_tree ? METHOD_FILES : METHOD_BLOCKS;
        if (to->number == job->resizable)
            clone->outcome.instant = record->origin.instant;
    }
    clone->plan.layout.projected = *table;
    clone->plan.retarget.table = &clone->plan.layout.projected;
    return clone_prepare_table_sectors(clone);
}

int staged_v1_prepare(struct clone *clone)
{
    const char *path = clone->target.path;
    clone->staged = xalloc(sizeof(*clone->staged));
    TRY(unfinished_read_table(&clone->target, &clone->plan.layout.table));
    FOR_EACH (partition, &clone->plan.layout.table)
        if (TRY(read_record(clone, partition)))
            return restore_job(clone);
    return with_remedy(
        refuse("the update of %s was made in place, and only its source can finish it", path),
        "If that is lost, 'bootshift clone --rescue %s OTHER' copies the files that are there.", path);
}

static int write_sectors(void *context, const struct change *change, const void *data)
{
    struct clone *clone = context;
    clone->outcome.totals.bytes_written += change->size;
    return medium_write_checked(&clone->target, data, change->size, change->offset);
}

static int commit_sectors(struct clone *clone, const char *top, unsigned number)
{
    AUTO_FREE char *path = xformat("%s" STAGE "/sectors-%u", top, number);
    return TRY(journal_replay(path, write_sectors, clone))
               ? 0
               : fault("%s has lost a part of its update", clone->target.path);
}

/* Only once: afterwards their files are edited, and the staged differences no longer fit them. */
static int commit_all_sectors(struct clone *clone)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    TRY(mount_stage(clone, clone->plan.layout.resizable, true, &mount));
    AUTO_FREE char *done = xformat("%s" STAGE "/sectors-done", mount.path);
    if (access(done, F_OK) == 0)
        return private_mount_close(&mount);
    TRY(commit_sectors(clone, mount.path, 0));
    FOR_EACH (record, clone->staged) {
        const struct filesystem *filesystem = filesystem_find(record->to.fs.type);
        if (!record->is_tree)
            TRY(commit_sectors(clone, mount.path, record->to.number));
        if (!record->is_tree && !record->by_files && filesystem && filesystem->finish)
            TRY(filesystem->finish(
                &(struct fs_finish){.region = region_of(&clone->target, &record->to),
                                    .was = &table_find(&clone->facts.source_table, record->to.number)->fs,
                                    .wanted = &record->to.fs,
                                    .was_mounted = record->was_mounted,
                                    .notes = clone->notes}));
    }
    TRY(file_replace(done, "", 0, 0600));
    return private_mount_close(&mount);
}

static char *undo_path(const struct staged_v1 *staged, unsigned index)
{
    return xformat("%s" STAGE "/undo-%u", staged->top, index);
}

/* "NUMBER PATH", a NUL, and the content. */
static int save_original(void *context, unsigned number, struct volume *volume, const char *path)
{
    struct staged_v1 *staged = context;
    AUTO(text_free) struct text undo = {0};
    text_format(&undo, "%u %s", number, path);
    text_add(&undo, "", 1);
    if (!TRY(volume_read(volume, path, EDITED_FILE_LIMIT, &undo)))
        return 0;
    AUTO_FREE char *file = undo_path(staged, staged->edit_count++);
    return file_replace(file, undo.data, undo.size, 0600);
}

static int undo_from(const struct staged_v1 *staged, unsigned index, struct volumes *copy)
{
    AUTO(text_free) struct text undo = {0};
    AUTO_FREE char *file = undo_path(staged, index);
    struct volume *volume;
    char *path;
    if (!TRY(file_read(file, EDITED_FILE_LIMIT, &undo)))
        return 0;
    TRY(undo_from(staged, index + 1, copy));
    unsigned number = (unsigned)strtoul(text_string(&undo), &path, 10);
    size_t head = strlen(text_string(&undo)) + 1;
    if (head > undo.size || !TRY(volumes_get(copy, number, &volume)))
        return fault("%s is damaged", file + strlen(staged->top));
    TRY(volume_write(volume, path + 1, undo.data + head, undo.size - head, 0644));
    return unlink(file) < 0 ? fail_errno("cannot delete %s", file + strlen(staged->top)) : 0;
}

/* Undoes the edits of an earlier attempt, and from here on notes how to undo these. */
static int watch_edits(void *context, struct volumes *copy)
{
    struct clone *clone = context;
    struct volume *holder;
    TRY(volumes_get(copy, clone->plan.layout.resizable, &holder));
    clone->staged->top = volume_directory(holder);
    TRY(undo_from(clone->staged, 0, copy));
    volumes_watch(copy, (struct volume_watcher){save_original, clone->staged});
    return 0;
}

int staged_v1_finish(struct clone *clone)
{
    progress_step("Putting the new files in place");
    FOR_EACH (record, clone->staged) {
        struct partition_copy copy = {.target = &clone->target,
                                      .from = table_find(&clone->facts.source_table, record->to.number),
                                      .to = &record->to,
                                      .origin = record->origin};
        COPY_STRING(copy.compression, record->compression);
        if (record->is_tree)
            TRY(copy_files_commit(&copy));
    }
    TRY(commit_all_sectors(clone));
    clone->request.prepare_copy = watch_edits;
    clone->request.prepare_context = clone;
    return clone_finish(clone);
}
