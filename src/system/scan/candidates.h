/* Which of a disk's filesystems and subvolumes is its root, for the files of src/system. */
#pragma once

#include "bootshift/system/chain.h"

/* A filesystem, or a subvolume, that may be the root. */
struct candidate {
    unsigned partition;
    char *top; /* "/@", or "" */
    bool has_fstab, has_usr;
    bool has_moved; /* it is a card's, whose loader now names a drive */
};

struct candidates {
    struct candidate *items;
    size_t count;
};

/* Appends those of one partition. */
int candidates_find(struct volume *volume, const struct partition *partition, struct candidates *out);
void candidates_free(struct candidates *candidates);
/* Once the loader's files are in the chain: sets its root and subvolume. May add candidates. */
int chain_choose_root(struct boot_chain *chain, const struct root_hints *hints,
                      struct candidates *candidates);
