/* Reading written data back from the disk, in batches, while the copying goes on. */
#pragma once

#include "bootshift/base/task.h"
#include "bootshift/fs/filesystem.h"
#include "copy/files/inode.h"

struct written_piece {
    struct handle file;
    uint64_t offset, size, hash;
    uint64_t address; /* on the disk, while it waits to be read from there; else 0 */
};

struct written_pieces {
    struct written_piece *items;
    size_t count;
    uint64_t bytes;
};

struct read_back {
    const struct tree *tree;
    struct region disk; /* under the tree; without a medium, everything is read through its file */
    bool must_not_wait; /* the source is frozen */
    struct written_pieces waiting, being_read;
    struct task task;
};

/* Those bytes must then stay as they are until read_back_finish(). */
int read_back_add(struct read_back *check, struct handle file, uint64_t offset, const void *data,
                  size_t size);
int read_back_finish(struct read_back *check);
void read_back_free(struct read_back *check);
