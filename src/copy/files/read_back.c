#include "copy/files/read_back.h"

#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "copy/files/layout.h"
#include "copy/hash.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define BYTES_A_BATCH (32 * MIB)
#define PIECES_A_BATCH 8192
#define RUN_LIMIT ((size_t)(512 * KIB))
#define GAP_LIMIT (32 * KIB)
#define PAGE 4096

static int check_piece(const struct tree *tree, int fd, const struct written_piece *piece)
{
    AUTO_FREE char *data = xrealloc(NULL, (size_t)piece->size);
    ssize_t got = fd < 0 ? -1 : pread(fd, data, (size_t)piece->size, (off_t)piece->offset);
    if (got == (ssize_t)piece->size && hash_data(data, (size_t)got) == piece->hash)
        return 0;
    AUTO_FREE char *path = inode_name(tree, piece->file.id);
    if (got < 0)
        return fail_errno("cannot read %s back from %s", path, tree->name);
    return with_remedy(
        fault("%s does not hold what was written to %s", tree->name, path),
        "Suspect the drive, its cable, its USB bridge or the power supply: see 'bootshift status'.");
}

/* Drops the file from memory, so that whatever is read from it comes from the disk. */
static int open_uncached(const struct tree *tree, struct handle file)
{
    int fd = handle_open(tree, file, O_RDONLY);
    if (fd >= 0) {
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    }
    return fd;
}

/* Returns 0 unless it is a small file's start, and lies on the disk in one piece. */
static uint64_t address_of(const struct read_back *check, int fd, const struct written_piece *piece)
{
    AUTO(layout_free) struct layout layout = {0};
    bool is_found =
        check->disk.medium && !piece->offset && piece->size <= RUN_LIMIT / 2 &&
        layout_read(check->tree, fd, &(struct stat){.st_size = (off_t)piece->size}, &layout) == 0 &&
        layout.pieces.count && layout.pieces.items[0].size == piece->size;
    return is_found ? layout.pieces.items[0].address : 0;
}

/* Checks the pieces that lie close behind the first with one read. Returns how many they were. */
static int check_run(const struct read_back *check, const struct written_piece *pieces, size_t most,
                     char *data)
{
    struct fs_reader reader = region_reader(&check->disk);
    uint64_t start = round_down(pieces->address, PAGE), end = start;
    int count = 0;
    for (const struct written_piece *piece = pieces;
         piece < pieces + most && piece->address <= end + GAP_LIMIT &&
         piece->address + piece->size <= start + RUN_LIMIT;
         piece++, count++)
        end = max_u64(end, round_up(piece->address + piece->size, PAGE));
    bool is_read = reader.read(reader.context, data, (size_t)(end - start), start) == 0;
    for (const struct written_piece *piece = pieces; piece < pieces + count; piece++) {
        if (is_read && hash_data(data + (piece->address - start), (size_t)piece->size) == piece->hash)
            continue;
        /* With data=journal it may be in the journal alone, so the file has the last word. */
        AUTO_CLOSE int fd = open_uncached(check->tree, piece->file);
        TRY(check_piece(check->tree, fd, piece));
    }
    return count;
}

static int compare_addresses(const void *a, const void *b)
{
    const struct written_piece *first = a, *second = b;
    return (first->address > second->address) - (first->address < second->address);
}

/* A request for each small file would take longer than the copying does, so neighbours are read together. */
static int check_batch(void *context)
{
    struct read_back *check = context;
    struct written_pieces *pieces = &check->being_read;
    AUTO_CLOSE int fd = -1;
    TRY(tree_flush(check->tree));
    FOR_EACH (piece, pieces) {
        TRY(interrupt_check());
        if (fd < 0 || piece[-1].file.id != piece->file.id) {
            close_descriptor(&fd);
            fd = open_uncached(check->tree, piece->file);
        }
        if (fd < 0 || !(piece->address = address_of(check, fd, piece)))
            TRY(check_piece(check->tree, fd, piece));
    }
    AUTO_FREE char *data = xalloc_aligned(RUN_LIMIT);
    qsort(pieces->items, pieces->count, sizeof(*pieces->items), compare_addresses);
    for (size_t i = 0; i < pieces->count;) {
        TRY(interrupt_check());
        i += pieces->items[i].address
                 ? (size_t)TRY(check_run(check, &pieces->items[i], pieces->count - i, data))
                 : 1;
    }
    return 0;
}

static int start_batch(struct read_back *check)
{
    TRY(task_finish(&check->task));
    free_pointer(&check->being_read.items);
    check->being_read = check->waiting;
    check->waiting = (struct written_pieces){0};
    if (check->being_read.count)
        task_start(&check->task, check_batch, check);
    return 0;
}

int read_back_add(struct read_back *check, struct handle file, uint64_t offset, const void *data, size_t size)
{
    *LIST_APPEND(&check->waiting) = (struct written_piece){file, offset, size, hash_data(data, size), 0};
    check->waiting.bytes += size;
    bool is_full = check->waiting.bytes >= BYTES_A_BATCH || check->waiting.count >= PIECES_A_BATCH;
    return is_full && !check->must_not_wait ? start_batch(check) : 0;
}

int read_back_finish(struct read_back *check)
{
    TRY(start_batch(check));
    return task_finish(&check->task);
}

void read_back_free(struct read_back *check)
{
    task_release(&check->task);
    free_pointer(&check->waiting.items);
    free_pointer(&check->being_read.items);
}
