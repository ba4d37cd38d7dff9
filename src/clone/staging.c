/*
 * An update that never costs the last good copy. First everything that it needs is brought onto the target,
 * beside the earlier files, with a record of the job. Only then is the table hidden and the rest put in
 * place, and that can be repeated from the target alone.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "clone/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAGE "/" COPY_STATE_NAME "/update"
#define EDITED_FILE_LIMIT ((size_t)512 * MIB)

/* The record is a journal of these. They are laid out alike on every computer that may have to finish the
 * job. */
enum {
    RECORD_JOB = 1,
    RECORD_SOURCE_PARTITION,
    RECORD_PARTITION
};

struct job_record {
    uint64_t seed, source_size;
    uint32_t source_kind, source_sector_size, root, elastic, bus, allowed, consistency;
    uint8_t has_system, keep_ids, rescue, source_is_running;
    char source_id[40], source_name[64], drive_name[64];
    uint8_t boot_code[440];
};

struct partition_record {
    struct partition to;
    struct origin origin;
    char compression[32];
    uint8_t is_tree, by_files, was_mounted, unused[5];
};

struct staging {
    struct job_record job;
    struct partition_record *items;
    size_t count;
    const char *top; /* of the partition that holds the stage, while the boot files are edited */
    unsigned edit_count;
};

void staging_free(struct staging **staging)
{
    if (*staging)
        free((*staging)->items);
    free_pointer(staging);
}

int staging_plan(struct clone *clone)
{
    uint64_t sectors = extents_size(&clone->plan.loader);
    clone->staging = xalloc(sizeof(*clone->staging));
    clone->stages = clone->plan.elastic;
    for (size_t i = 0; i < clone->plan.table.count; i++)
        if (!clone->plan.steps[i].reuse)
            sectors += clone->plan.steps[i].bytes * (clone->plan.steps[i].method == METHOD_FILES ? 2 : 1);
    /* What an interrupted update left cannot be measured before its journal has been replayed. */
    for (size_t i = 0; i < clone->plan.table.count && !clone->found_mark; i++) {
        const struct partition *to = &clone->plan.table.items[i];
        struct files_room room;
        if (!clone->plan.steps[i].reuse)
            continue;
        struct partition_copy copy = clone_describe_copy(clone, to);
        uint64_t wanted = to->number == clone->plan.elastic ? sectors : 0;
        TRY(copy_files_measure(&copy, wanted, &room));
        TRY(copy_files_check_room(&copy, &room));
        clone->is_tight[i] = !room.holds_both;
        clone->stages &= room.holds_both && room.spare >= wanted;
    }
    if (!clone->stages)
        note_set_remedy(
            note_add(clone->notes, NOTE_WARNING, "update-in-place",
                     "%s has no room for the new files beside the old. If this update is cut short, it "
                     "will not boot until the source has finished it.",
                     clone->target.path),
            "Should the source be lost by then, 'bootshift clone --rescue' still gets at its files.");
    return 0;
}

static int mount_stage(const struct clone *clone, unsigned number, bool writable, struct private_mount *out)
{
    return private_mount_open(&clone->target, table_find(&clone->plan.table, number), writable, NULL, out);
}

static int empty_stage(const char *top)
{
    AUTO_FREE char *directory = xformat("%s" STAGE, top);
    AUTO(strings_free) struct strings names = {0};
    TRY(directory_list(directory, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", directory, *name);
        if (unlink(path) < 0)
            return fail_errno("cannot delete " STAGE "/%s", *name);
    }
    return 0;
}

/* A FAT that is rebuilt is made in an image, whose blocks are then staged as the source's would be. */
static int stage_rebuilt(const char *top, struct partition_copy *copy)
{
    AUTO(medium_close) struct medium image = MEDIUM_CLOSED;
    AUTO_FREE char *path = xformat("%s" STAGE "/image", top);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)(copy->to->start + copy->to->size)) < 0)
        return fail_errno("cannot create an image on %s", copy->target->path);
    TRY(medium_open_node(path, &image));
    image.sector_size = copy->target->sector_size;
    struct partition_copy blocks = *copy;
    blocks.source = copy->target = &image;
    blocks.from = copy->to;
    blocks.totals = &(struct copy_totals){0};
    int status = copy_files(copy);
    copy->target = blocks.target;
    TRY(status);
    TRY(copy_blocks(&blocks));
    return unlink(path) < 0 ? fail_errno("cannot delete an image from %s", blocks.target->path) : 0;
}

int staging_copy_sectors(struct clone *clone, struct partition_copy *copy,
                         int (*copy_it)(struct partition_copy *))
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    AUTO(journal_close) struct journal sectors = {0};
    TRY(mount_stage(clone, clone->plan.elastic, true, &mount));
    /* The loader's area comes first. */
    if (!copy->to) {
        TRY(copy_make_state_directory(mount.path, clone->target.path, path_name(STAGE)));
        TRY(empty_stage(mount.path));
    }
    AUTO_FREE char *path = xformat("%s" STAGE "/sectors-%u", mount.path, copy->to ? copy->to->number : 0);
    TRY(journal_create(path, &sectors));
    copy->divert = &sectors;
    int status = copy->to && copy_it == copy_files ? stage_rebuilt(mount.path, copy) : copy_it(copy);
    copy->divert = NULL;
    TRY(status);
    TRY(journal_finish(&sectors));
    return private_mount_close(&mount);
}

void staging_note(struct clone *clone, const struct partition_copy *copy, bool by_files)
{
    struct partition_record *record = LIST_APPEND(clone->staging);
    record->to = *copy->to;
    record->origin = copy->origin;
    record->is_tree = copy->stage;
    record->by_files = by_files;
    record->was_mounted = copy->was_mounted;
    COPY_STRING(record->compression, copy->compression);
}

static int put_record(struct journal *file, uint32_t kind, const void *data, size_t size)
{
    return journal_add(file, &(struct change){.kind = kind, .size = (uint32_t)size}, data);
}

static int write_record(struct clone *clone)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    AUTO(journal_close) struct journal file = {0};
    const struct table *source = &clone->source_table;
    struct job_record job = {clone->input.seed,
                             source->disk_size,
                             source->kind,
                             source->sector_size,
                             clone->input.root,
                             clone->plan.elastic,
                             clone->retarget.bus,
                             clone->retarget.allowed,
                             clone->outcome.consistency,
                             clone->chain.has_system,
                             clone->input.options.keep_ids,
                             clone->request.rescue,
                             .source_is_running = clone->source_is_running};
    COPY_STRING(job.source_id, source->id);
    COPY_STRING(job.source_name, clone->source.drive.name);
    COPY_STRING(job.drive_name, clone->retarget.drive_name ? clone->retarget.drive_name : "");
    memcpy(job.boot_code, clone->plan.table.first_sector, sizeof(job.boot_code));
    TRY(mount_stage(clone, clone->plan.elastic, true, &mount));
    AUTO_FREE char *path = xformat("%s" STAGE "/record", mount.path);
    TRY(journal_create(path, &file));
    TRY(put_record(&file, RECORD_JOB, &job, sizeof(job)));
    FOR_EACH (partition, source)
        TRY(put_record(&file, RECORD_SOURCE_PARTITION, partition, sizeof(*partition)));
    FOR_EACH (record, clone->staging)
        TRY(put_record(&file, RECORD_PARTITION, record, sizeof(*record)));
    TRY(journal_finish(&file));
    return private_mount_close(&mount);
}

static int take_record(void *context, const struct change *record, const void *data)
{
    struct clone *clone = context;
    struct table *source = &clone->source_table;
    if (record->kind == RECORD_JOB && record->size == sizeof(struct job_record))
        memcpy(&clone->staging->job, data, record->size);
    else if (record->kind == RECORD_SOURCE_PARTITION && record->size == sizeof(struct partition) &&
             source->count < PARTITION_LIMIT)
        memcpy(&source->items[source->count++], data, record->size);
    else if (record->kind == RECORD_PARTITION && record->size == sizeof(struct partition_record))
        memcpy(LIST_APPEND(clone->staging), data, record->size);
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
    clone->source_table.count = clone->staging->count = 0;
    free_pointer(&clone->staging->items);
    return TRY(journal_replay(path, take_record, clone)) && clone->staging->job.seed == clone->mark.seed;
}

static int restore_job(struct clone *clone)
{
    const struct job_record *job = &clone->staging->job;
    struct table *source = &clone->source_table, *table = &clone->plan.table;
    source->kind = (enum table_kind)job->source_kind;
    source->disk_size = job->source_size;
    source->sector_size = job->source_sector_size;
    COPY_STRING(source->id, job->source_id);
    COPY_STRING(clone->source.drive.name, job->source_name);
    memcpy(table->first_sector, job->boot_code, sizeof(job->boot_code));
    clone->input = (struct plan_input){
        .source = source, .root = job->root, .seed = job->seed, .options.keep_ids = job->keep_ids};
    clone->plan.elastic = job->elastic;
    clone->chain.has_system = job->has_system;
    clone->source_is_running = job->source_is_running;
    clone->request.rescue = job->rescue;
    clone->request.update = clone->stages = true;
    clone->outcome.consistency = (enum consistency)job->consistency;
    clone->retarget = (struct retarget){.table = table,
                                        .bus = (enum bus)job->bus,
                                        .allowed = job->allowed,
                                        .has_own_record = true,
                                        .drive_name = *job->drive_name ? job->drive_name : NULL};
    FOR_EACH (record, clone->staging) {
        const struct partition *to = table_find(table, record->to.number);
        if (!to || to->start != record->to.start || to->size != record->to.size ||
            !table_find(source, to->number))
            return fault("the partitions of %s are not those that its update began with", clone->target.path);
        table->items[to - table->items].fs = record->to.fs;
        clone->plan.steps[to - table->items].method = record->is_tree ? METHOD_FILES : METHOD_BLOCKS;
        if (to->number == job->elastic)
            clone->outcome.instant = record->origin.instant;
    }
    return clone_prepare_table_sectors(clone);
}

int clone_prepare_staged(struct clone *clone)
{
    const char *path = clone->target.path;
    clone->staging = xalloc(sizeof(*clone->staging));
    if (!TRY(unfinished_read(&clone->target, &clone->mark)) || !clone->mark.is_update)
        return with_remedy(refuse("%s holds no interrupted update", path),
                           "To refresh it, name the source too: bootshift clone --update SOURCE %s", path);
    TRY(unfinished_read_table(&clone->target, &clone->plan.table));
    FOR_EACH (partition, &clone->plan.table)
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
    TRY(mount_stage(clone, clone->plan.elastic, true, &mount));
    AUTO_FREE char *done = xformat("%s" STAGE "/sectors-done", mount.path);
    if (access(done, F_OK) == 0)
        return private_mount_close(&mount);
    TRY(commit_sectors(clone, mount.path, 0));
    FOR_EACH (record, clone->staging) {
        const struct filesystem *filesystem = filesystem_find(record->to.fs.type);
        if (!record->is_tree)
            TRY(commit_sectors(clone, mount.path, record->to.number));
        if (!record->is_tree && !record->by_files && filesystem && filesystem->finish)
            TRY(filesystem->finish(
                &(struct fs_finish){.site = site_of(&clone->target, &record->to),
                                    .was = &table_find(&clone->source_table, record->to.number)->fs,
                                    .wanted = &record->to.fs,
                                    .was_mounted = record->was_mounted,
                                    .notes = clone->notes}));
    }
    TRY(file_replace(done, "", 0, 0600));
    return private_mount_close(&mount);
}

static int put_in_place(struct clone *clone)
{
    clone->stage = STAGE_STAGED;
    progress_step("Putting the new files in place");
    FOR_EACH (record, clone->staging) {
        struct partition_copy copy = {.target = &clone->target,
                                      .from = table_find(&clone->source_table, record->to.number),
                                      .to = &record->to,
                                      .origin = record->origin};
        COPY_STRING(copy.compression, record->compression);
        if (record->is_tree)
            TRY(copy_files_commit(&copy));
    }
    return commit_all_sectors(clone);
}

int staging_commit(struct clone *clone)
{
    TRY(write_record(clone));
    TRY(interrupt_check());
    int status = clone_hide_table(clone);
    clone->stage = clone->stage == STAGE_BLANK ? STAGE_STAGED : clone->stage;
    return status < 0 ? status : put_in_place(clone);
}

int clone_finish_staged(struct clone *clone)
{
    clone->started = monotonic_seconds();
    TRY(put_in_place(clone));
    return clone_finish(clone);
}

static char *undo_path(const struct staging *staging, unsigned index)
{
    return xformat("%s" STAGE "/undo-%u", staging->top, index);
}

/* "NUMBER PATH", a NUL, and the content. */
static int save_original(void *context, unsigned number, struct volume *volume, const char *path)
{
    struct staging *staging = context;
    AUTO(text_free) struct text undo = {0};
    text_format(&undo, "%u %s", number, path);
    text_add(&undo, "", 1);
    if (!TRY(volume_read(volume, path, EDITED_FILE_LIMIT, &undo)))
        return 0;
    AUTO_FREE char *file = undo_path(staging, staging->edit_count++);
    return file_replace(file, undo.data, undo.size, 0600);
}

static int undo_from(const struct staging *staging, unsigned index, struct volumes *copy)
{
    AUTO(text_free) struct text undo = {0};
    AUTO_FREE char *file = undo_path(staging, index);
    struct volume *volume;
    char *path;
    if (!TRY(file_read(file, EDITED_FILE_LIMIT, &undo)))
        return 0;
    TRY(undo_from(staging, index + 1, copy));
    unsigned number = (unsigned)strtoul(text_string(&undo), &path, 10);
    size_t head = strlen(text_string(&undo)) + 1;
    if (head > undo.size || !TRY(volumes_get(copy, number, &volume)))
        return fault("%s is damaged", file + strlen(staging->top));
    TRY(volume_write(volume, path + 1, undo.data + head, undo.size - head, 0644));
    return unlink(file) < 0 ? fail_errno("cannot delete %s", file + strlen(staging->top)) : 0;
}

int staging_watch_edits(struct clone *clone, struct volumes *copy)
{
    struct volume *holder;
    TRY(volumes_get(copy, clone->plan.elastic, &holder));
    clone->staging->top = volume_directory(holder);
    TRY(undo_from(clone->staging, 0, copy));
    volumes_watch(copy, (struct volume_watcher){save_original, clone->staging});
    return 0;
}
