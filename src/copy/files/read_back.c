#include "copy/files/read_back.h"

#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "copy/hash.h"

#include <fcntl.h>
#include <unistd.h>

#define BYTES_A_BATCH (32 * MIB)
#define PIECES_A_BATCH 8192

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

static int check_batch(void *context)
{
    const struct read_back *check = context;
    AUTO_CLOSE int fd = -1;
    TRY(tree_flush(check->tree));
    FOR_EACH (piece, &check->being_read) {
        TRY(interrupt_check());
        if (fd < 0 || piece[-1].file.id != piece->file.id) {
            close_descriptor(&fd);
            fd = handle_open(check->tree, piece->file, O_RDONLY);
            posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
            posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
        }
        TRY(check_piece(check->tree, fd, piece));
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
    *LIST_APPEND(&check->waiting) = (struct written_piece){file, offset, size, hash_data(data, size)};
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
