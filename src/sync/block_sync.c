#include "sync/block_sync.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/journal.h"
#include "sync/stage.h"

#include <string.h>

#define PIECE ((size_t)MIB)

struct writer {
    const struct file_sync *file_sync;
    const struct file_sync_partition *partition;
    struct loop loop;
    struct volumes *volumes;
    struct journal journal;
    char *read_back;
};

static void writer_release(struct writer *writer)
{
    journal_close(&writer->journal);
    volumes_release(&writer->volumes);
    loop_close(&writer->loop);
    free_pointer(&writer->read_back);
}

bool block_sync_takes(const struct file_sync_partition *partition)
{
    return !filesystem_find(partition->from->fs.type);
}

static int put_piece(void *context, const struct change *change, const void *data)
{
    struct writer *writer = context;
    const struct medium *target = writer->file_sync->target;
    const struct partition *to = writer->partition->to;
    if (change->size > PIECE || change->offset + change->size > to->size)
        return fault("the staged blocks do not fit partition %u of %s", to->number, target->path);
    if (writer->loop.fd < 0) {
        TRY(loop_open_unseen(target, to->start, to->size, true, &writer->loop));
        writer->read_back = xalloc_aligned(PIECE);
    }
    writing_begins();
    TRY(write_exactly(writer->loop.fd, data, change->size, change->offset, target->path));
    TRY(loop_flush(&writer->loop));
    TRY(medium_read(target, writer->read_back, change->size, to->start + change->offset));
    return memcmp(data, writer->read_back, change->size) == 0
               ? 0
               : fault("partition %u of %s does not read back as it was written", to->number, target->path);
}

static int open_staged(struct writer *writer, char **path)
{
    const struct file_sync *file_sync = writer->file_sync;
    struct volume *stage;
    writer->volumes = volumes_open(file_sync->target, file_sync->target_table, true);
    TRY(volumes_get(writer->volumes, file_sync->stage, &stage));
    *path =
        xformat("%s" STAGE_DIRECTORY "/blocks-%s", volume_directory(stage), writer->partition->to->partuuid);
    return 0;
}

static int copy_differences(struct partition_copy *copy, const struct source_access *access)
{
    const struct writer *model = copy->context;
    AUTO(writer_release)
    struct writer writer = {
        .file_sync = model->file_sync, .partition = model->partition, .loop = LOOP_CLOSED};
    AUTO_FREE char *pieces = xalloc_aligned(2 * PIECE);
    AUTO_FREE char *path = NULL;
    struct fs_reader reader = region_reader(&access->region);
    if (writer.file_sync->stage) {
        TRY(open_staged(&writer, &path));
        TRY(file_remove(path));
        TRY(journal_create(path, &writer.journal));
    }
    for (uint64_t at = 0; at < reader.size; at += PIECE) {
        const struct change change = {.size = (uint32_t)min_u64(PIECE, reader.size - at), .offset = at};
        TRY(interrupt_check());
        TRY(reader.read(reader.context, pieces, change.size, at));
        TRY(medium_read(copy->target, pieces + PIECE, change.size, copy->to->start + at));
        copy->totals->bytes_read += change.size;
        if (memcmp(pieces, pieces + PIECE, change.size) == 0)
            continue;
        /* On the card, that may be the loader which the board starts with. */
        if (path && !*copy->from->fs.type) {
            note_add(
                writer.file_sync->notes, NOTE_WARNING, "partition-left",
                "Partition %u has no filesystem and may hold a boot loader. It differs, and is not copied.",
                copy->to->number);
            break;
        }
        copy->totals->bytes_written += change.size;
        TRY(path ? journal_add(&writer.journal, &change, pieces) : put_piece(&writer, &change, pieces));
    }
    if (path)
        TRY(journal_finish(&writer.journal));
    journal_close(&writer.journal);
    return volumes_close(&writer.volumes);
}

int block_sync_run(struct file_sync *file_sync, struct file_sync_partition *partition)
{
    AUTO(source_access_close) struct source_access access = {0};
    struct partition_copy copy = {
        .source = file_sync->source,
        .target = file_sync->target,
        .from = partition->from,
        .to = partition->to,
        .totals = &file_sync->totals,
        .context = &(struct writer){.file_sync = file_sync, .partition = partition, .loop = LOOP_CLOSED}};
    TRY(source_access_open(copy.source, copy.from, &access));
    TRY(copy_while_quiet(&copy, &access, copy_differences));
    partition->origin = copy.origin;
    partition->write_mark = copy.write_mark;
    return 0;
}

int block_sync_commit(const struct file_sync *file_sync, const struct file_sync_partition *partition)
{
    AUTO(writer_release)
    struct writer writer = {.file_sync = file_sync, .partition = partition, .loop = LOOP_CLOSED};
    AUTO_FREE char *path = NULL;
    TRY(open_staged(&writer, &path));
    TRY(journal_replay(path, put_piece, &writer));
    return volumes_close(&writer.volumes);
}
