/* Where a file's data lies: in the file, and on the disk. These return -1 and set errno. */
#pragma once

#include "copy/files/manifest.h"

struct layout {
    /* Written data, in order. On btrfs the address also tells when it was written, and so never recurs. */
    struct pieces pieces;
    struct extents reserved; /* allocated, and never written */
    bool is_shared;
};

int layout_read(const struct tree *tree, int fd, const struct stat *found, struct layout *out);
void layout_free(struct layout *layout);
uint64_t layout_hash(const struct layout *layout, const struct stat *found);
/* All but its holes. */
int data_ranges_read(int fd, uint64_t size, struct extents *out);

/* Adds the ranges of the file that both lists have at the same address. */
void pieces_in_common(const struct pieces *a, const struct pieces *b, struct extents *out);
void pieces_drop_addresses(struct pieces *pieces, struct extents *addresses);
