/* How a system puts its own disk's filesystems together. */
#pragma once

#include "bootshift/system/chain.h"

struct system_mount {
    char *point;        /* with the root's links followed */
    unsigned partition; /* 0 for a bind mount */
    char *bound;        /* what that one shows */
    char *options;
};

struct system_mounts {
    struct system_mount *items;
    size_t count;
};

/* The root, and then the lines of its fstab that need no other disk, each after those that it lies in. */
int chain_list_mounts(const struct boot_chain *chain, struct system_mounts *out);
void system_mounts_free(struct system_mounts *mounts);
/* Where its fstab mounts a partition of that other disk, with nofail or not; NULL if nowhere. Free it. */
char *chain_mount_from(const struct boot_chain *chain, const struct table *other);
