#include "sync/block_sync.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/journal.h"
#include "sync/stage.h"

#include <string.h>
#include <xxhash.h>

#define PIECE ((size_t)MIB)
#define UNCHECKED_LIMIT 64

struct job {
    const struct file_sync *file_sync;
    const struct file_sync_partition *partition;
};

struct written_piece {
    uint64_t offset, hash;
    uint32_t size;
};

struct writer {
    struct job job;
    struct loop loop;
    struct volumes *volumes;
    struct journal journal;
    struct written_piece unchecked[UNCHECKED_LIMIT];
    size_t unchecked_count;
};

static void writer_release(struct writer *writer)
{
    journal_close(&writer->journal);
    volumes_release(&writer->volumes);
    loop_close(&writer->loop);
}

bool block_sync_takes(const struct file_sync_partition *partition)
{
    return !filesystem_find(partition->from->fs.type);
}

static int read_back(struct writer *writer)
{
    const struct medium *target = writer->job.file_sync->target;
    const struct partition *to = writer->job.partition->to;
    AUTO_FREE char *data = xalloc_aligned(PIECE);
    if (writer->unchecked_count)
        TRY(loop_flush(&writer->loop));
    for (size_t i = 0; i < writer->unchecked_count; i++) {
        const struct written_piece *piece = &writer->unchecked[i];
        TRY(medium_read(target, data, piece->size, to->start + piece->offset));
        if (XXH3_64bits(data, piece->size) != piece->hash)
            return fault("partition %u of %s does not read back as it was written", to->number, target->path);
    }
    writer->unchecked_count = 0;
    return 0;
}

static int put_piece(void *context, const struct change *change, const void *data)
{
    struct writer *writer = context;
    const struct medium *target = writer->job.file_sync->target;
    const struct partition *to = writer->job.partition->to;
    if (change->size > PIECE || change->offset + change->size > to->size)
        return fault("the staged blocks do not fit partition %u of %s", to->number, target->path);
    if (writer->loop.fd < 0)
        TRY(loop_open_unseen(target, to->start, to->size, true, &writer->loop));
    writing_begins();
    TRY(write_exactly(writer->loop.fd, data, change->size, change->offset, target->path));
    writer->unchecked[writer->unchecked_count++] =
        (struct written_piece){change->offset, XXH3_64bits(data, change->size), change->size};
    return writer->unchecked_count == UNCHECKED_LIMIT ? read_back(writer) : 0;
}

static int open_staged(struct writer *writer, char **path)
{
    const struct file_sync *file_sync = writer->job.file_sync;
    struct volume *stage;
    writer->volumes = volumes_open(file_sync->target, file_sync->target_table, true);
    TRY(volumes_get(writer->volumes, file_sync->stage, &stage));
    *path = xformat("%s" STAGE_DIRECTORY "/blocks-%s", volume_directory(stage),
                    writer->job.partition->to->partuuid);
    return 0;
}

static int copy_differences(struct partition_copy *copy, const struct source_access *access)
{
    AUTO(writer_release)
    struct writer writer = {.job = *(const struct job *)copy->context, .loop = LOOP_CLOSED};
    AUTO_FREE char *pieces = xalloc_aligned(2 * PIECE);
    AUTO_FREE char *path = NULL;
    struct fs_reader reader = region_reader(&access->region);
    if (writer.job.file_sync->stage) {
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
        copy->totals->bytes_written += change.size;
        TRY(path ? journal_add(&writer.journal, &change, pieces) : put_piece(&writer, &change, pieces));
    }
    TRY(path ? journal_finish(&writer.journal) : read_back(&writer));
    journal_close(&writer.journal);
    return volumes_close(&writer.volumes);
}

int block_sync_run(struct file_sync *file_sync, struct file_sync_partition *partition)
{
    AUTO(source_access_close) struct source_access access = {0};
    struct partition_copy copy = {.source = file_sync->source,
                                  .target = file_sync->target,
                                  .from = partition->from,
                                  .to = partition->to,
                                  .totals = &file_sync->totals,
                                  .context = &(struct job){file_sync, partition}};
    TRY(source_access_open(copy.source, copy.from, &access));
    TRY(copy_while_quiet(&copy, &access, copy_differences));
    partition->origin = copy.origin;
    partition->write_mark = copy.write_mark;
    return 0;
}

int block_sync_commit(const struct file_sync *file_sync, const struct file_sync_partition *partition)
{
    AUTO(writer_release)
    struct writer writer = {.job = {file_sync, partition}, .loop = LOOP_CLOSED};
    AUTO_FREE char *path = NULL;
    TRY(open_staged(&writer, &path));
    TRY(journal_replay(path, put_piece, &writer));
    TRY(read_back(&writer));
    return volumes_close(&writer.volumes);
}
