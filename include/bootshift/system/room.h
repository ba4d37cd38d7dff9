/* Room for a migration's own files on a system that is full, which is why many owners move. */
#pragma once

#include "bootshift/system/system.h"

/* Blocks that ext4 keeps even from root, and has lent to us. {0} is none. */
struct loans {
    struct loan {
        char control[96]; /* the kernel's file for their number */
        uint64_t blocks;
    } items[2];
};

/* Free bytes of the filesystem that holds that file, with what room_make() could add. 0 without inodes. */
int room_available(const struct boot_chain *chain, const char *path, uint64_t *bytes);
/* On a system that is open for writing, and full: gives the reserve up, and borrows. */
int room_make(const struct boot_chain *chain, struct loans *loans);
/* Before its filesystems are closed. */
int room_give_back(struct loans *loans);
/* Keeps a reserve for the shutdown, if that is wanted and there is room for one; or else removes it. */
int room_reserve(const struct boot_chain *chain, bool is_wanted);
