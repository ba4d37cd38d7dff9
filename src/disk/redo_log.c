#include "bootshift/disk/redo_log.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define CHEAP_STRIDE 4 /* blocks */

/*
 * All numbers have 64 bits, little-endian. Both kinds of block start with the link to the next and a count.
 * The head goes on with the disk's size, the instant, the magic, and at byte 512 the disk's first sector.
 */
#define MAGIC "bootshift-redo-log 1\n"
enum {
    AT_NEXT_SLOT = 0,
    AT_NEXT_HASH = 8,
    AT_COUNT = 16,
    AT_ENTRIES = 24,
    AT_DISK_SIZE = 24,
    AT_INSTANT = 32,
    AT_MAGIC = 40,
    AT_FIRST_SECTOR = 512,
    ENTRY_SIZE = 24,
};

_Static_assert(AT_ENTRIES + REDO_ENTRIES_A_BLOCK * ENTRY_SIZE <= REDO_BLOCK, "the entries fit a block");

uint64_t redo_hash(const void *block)
{
    return XXH3_64bits(block, REDO_BLOCK);
}

static void format_start(uint8_t *block, struct redo_link next, uint64_t count)
{
    memset(block, 0, REDO_BLOCK);
    put_le(block + AT_NEXT_SLOT, 8, next.slot);
    put_le(block + AT_NEXT_HASH, 8, next.hash);
    put_le(block + AT_COUNT, 8, count);
}

void redo_format_head(const struct redo_head *head, void *block)
{
    uint8_t *bytes = block;
    format_start(bytes, head->first, head->entry_count);
    put_le(bytes + AT_DISK_SIZE, 8, head->disk_size);
    put_le(bytes + AT_INSTANT, 8, (uint64_t)head->instant);
    memcpy(bytes + AT_MAGIC, MAGIC, sizeof(MAGIC));
    memcpy(bytes + AT_FIRST_SECTOR, head->first_sector, sizeof(head->first_sector));
}

void redo_format_entries(const struct redo_entry *entries, size_t count, struct redo_link next, void *block)
{
    format_start(block, next, count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *entry = (uint8_t *)block + AT_ENTRIES + i * ENTRY_SIZE;
        put_le(entry, 8, entries[i].place);
        put_le(entry + 8, 8, entries[i].slot);
        put_le(entry + 16, 8, entries[i].hash);
    }
}

static int damaged(const struct medium *store)
{
    return fault("%s does not hold the update's blocks as they were written", store->path);
}

/* Moves `link` on to the next block. */
static int read_index_block(const struct medium *store, struct redo_link *link, uint8_t *block)
{
    if (link->slot >= store->size / REDO_BLOCK)
        return damaged(store);
    TRY(medium_read(store, block, REDO_BLOCK, link->slot * REDO_BLOCK));
    if (redo_hash(block) != link->hash)
        return damaged(store);
    *link = (struct redo_link){get_le(block + AT_NEXT_SLOT, 8), get_le(block + AT_NEXT_HASH, 8)};
    return 0;
}

/* The entries of one block of the index, and room for their data. */
struct batch {
    const struct redo_log *log;
    const struct medium *disk;
    struct redo_entry entries[REDO_ENTRIES_A_BLOCK];
    size_t count;
    uint8_t *data, *scratch;
};

static int for_each_batch(const struct redo_log *log, const struct medium *disk,
                          int (*visit)(const struct batch *batch))
{
    AUTO_FREE uint8_t *data = xalloc_aligned((size_t)REDO_ENTRIES_A_BLOCK * REDO_BLOCK);
    AUTO_FREE uint8_t *scratch = xalloc_aligned((size_t)REDO_ENTRIES_A_BLOCK * REDO_BLOCK);
    struct batch batch = {.log = log, .disk = disk, .data = data, .scratch = scratch};
    struct redo_link link = log->head.first;
    for (uint64_t done = 0; done < log->head.entry_count; done += batch.count) {
        TRY(read_index_block(log->store, &link, data));
        uint64_t count = get_le(data + AT_COUNT, 8);
        if (count == 0 || count > REDO_ENTRIES_A_BLOCK)
            return damaged(log->store);
        batch.count = (size_t)count;
        for (size_t i = 0; i < batch.count; i++) {
            const uint8_t *entry = data + AT_ENTRIES + i * ENTRY_SIZE;
            batch.entries[i] =
                (struct redo_entry){get_le(entry, 8), get_le(entry + 8, 8), get_le(entry + 16, 8)};
            if (batch.entries[i].place > (log->head.disk_size - 1) / REDO_BLOCK ||
                batch.entries[i].slot >= log->store->size / REDO_BLOCK)
                return damaged(log->store);
        }
        TRY(visit(&batch));
        progress_advance((done + batch.count) * REDO_BLOCK, log->head.entry_count * REDO_BLOCK);
    }
    return 0;
}

static int compare_slots(const void *a, const void *b)
{
    const struct redo_entry *first = *(const struct redo_entry *const *)a,
                            *second = *(const struct redo_entry *const *)b;
    return (first->slot > second->slot) - (first->slot < second->slot);
}

/* In the store's order, and across small gaps, since a card is slow to start on a request. */
static int read_slots(const struct batch *batch)
{
    const struct redo_entry *entries = batch->entries, *sorted[REDO_ENTRIES_A_BLOCK];
    for (size_t i = 0; i < batch->count; i++)
        sorted[i] = &entries[i];
    qsort(sorted, batch->count, sizeof(const struct redo_entry *), compare_slots);
    for (size_t first = 0, end = 1; first < batch->count; first = end++) {
        uint64_t start = sorted[first]->slot;
        while (end < batch->count && sorted[end]->slot - sorted[end - 1]->slot <= CHEAP_STRIDE &&
               sorted[end]->slot - start < REDO_ENTRIES_A_BLOCK)
            end++;
        TRY(medium_read(batch->log->store, batch->scratch,
                        (size_t)(sorted[end - 1]->slot - start + 1) * REDO_BLOCK, start * REDO_BLOCK));
        for (size_t i = first; i < end; i++)
            memcpy(batch->data + (size_t)(sorted[i] - entries) * REDO_BLOCK,
                   batch->scratch + (sorted[i]->slot - start) * REDO_BLOCK, REDO_BLOCK);
    }
    for (size_t i = 0; i < batch->count; i++)
        if (redo_hash(batch->data + i * REDO_BLOCK) != entries[i].hash)
            return damaged(batch->log->store);
    return 0;
}

typedef int run_visitor(const struct medium *disk, void *data, size_t size, uint64_t offset);

/* Visits the places that follow each other in one piece, less the first sector and what is past the end. */
static int for_each_run(const struct batch *batch, run_visitor *visit)
{
    const struct redo_entry *entries = batch->entries;
    for (size_t first = 0, end = 1; first < batch->count; first = end++) {
        while (end < batch->count && entries[end].place == entries[end - 1].place + 1)
            end++;
        uint64_t start = entries[first].place * REDO_BLOCK, mark = batch->disk->mark_place;
        uint64_t stop = min_u64((entries[end - 1].place + 1) * REDO_BLOCK, batch->log->head.disk_size);
        uint64_t resume = start <= mark && mark < stop ? mark + sizeof(batch->log->head.first_sector) : start;
        uint8_t *data = batch->data + first * REDO_BLOCK;
        if (resume > start && mark > start)
            TRY(visit(batch->disk, data, (size_t)(mark - start), start));
        TRY(visit(batch->disk, data + (resume - start), (size_t)(stop - resume), resume));
    }
    return 0;
}

int redo_open(const struct medium *store, struct redo_link head, struct redo_log *out)
{
    AUTO_FREE uint8_t *block = xalloc_aligned(REDO_BLOCK);
    TRY(read_index_block(store, &head, block));
    if (memcmp(block + AT_MAGIC, MAGIC, sizeof(MAGIC)) != 0)
        return refuse("the update on %s was begun by a newer bootshift", store->path);
    *out = (struct redo_log){store,
                             {.disk_size = get_le(block + AT_DISK_SIZE, 8),
                              .instant = (int64_t)get_le(block + AT_INSTANT, 8),
                              .entry_count = get_le(block + AT_COUNT, 8),
                              .first = head}};
    memcpy(out->head.first_sector, block + AT_FIRST_SECTOR, sizeof(out->head.first_sector));
    return out->head.disk_size < REDO_BLOCK ? damaged(store) : for_each_batch(out, NULL, read_slots);
}

static int reserve_run(const struct medium *image, void *data, size_t size, uint64_t offset)
{
    (void)data;
    if (fallocate(image->fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) < 0 && errno != EOPNOTSUPP)
        return fail_errno("cannot make room in %s", image->path);
    return 0;
}

static int reserve_batch(const struct batch *batch)
{
    return for_each_run(batch, reserve_run);
}

int redo_reserve(const struct redo_log *log, const struct medium *image)
{
    return for_each_batch(log, image, reserve_batch);
}

static int write_run(const struct medium *disk, void *data, size_t size, uint64_t offset)
{
    return medium_write(disk, data, size, offset);
}

static int write_batch(const struct batch *batch)
{
    TRY(read_slots(batch));
    return for_each_run(batch, write_run);
}

static int check_batch(const struct batch *batch)
{
    const struct redo_head *head = &batch->log->head;
    memset(batch->data, 0, batch->count * REDO_BLOCK);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->entries[i].place == batch->disk->mark_place / REDO_BLOCK)
            memcpy(batch->data + i * REDO_BLOCK + batch->disk->mark_place % REDO_BLOCK, head->first_sector,
                   sizeof(head->first_sector));
    TRY(for_each_run(batch, medium_read));
    for (size_t i = 0; i < batch->count; i++)
        if (redo_hash(batch->data + i * REDO_BLOCK) != batch->entries[i].hash)
            return fault("%s does not hold what was written at byte %llu", batch->disk->path,
                         (unsigned long long)batch->entries[i].place * REDO_BLOCK);
    return 0;
}

int redo_replay(const struct redo_log *log, struct medium *disk)
{
    if (disk->size < log->head.disk_size) {
        if (!disk->is_image)
            return refuse("%s is smaller than the disk that its update was made for", disk->path);
        writing_begins();
        if (ftruncate(disk->fd, (off_t)log->head.disk_size) < 0)
            return fail_errno("cannot enlarge %s", disk->path);
        disk->size = log->head.disk_size;
    }
    TRY(for_each_batch(log, disk, write_batch));
    TRY(medium_flush(disk));
    return for_each_batch(log, disk, check_batch);
}
