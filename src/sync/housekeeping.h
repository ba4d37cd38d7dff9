/* The files that nobody would miss: logs, caches, what every boot writes, and bootshift's own. */
#pragma once

#include "bootshift/system/chain.h"

struct housekeeping {
    struct strings places;   /* from the filesystem's top */
    struct strings own_dirs; /* in which whatever is named after bootshift is its own */
    const char *root;        /* where the system's / lies in this filesystem; NULL if it is on another */
};

/* For that partition of the system. With a NULL `chain`, only what any copy has. */
int housekeeping_find(const struct boot_chain *chain, unsigned partition, struct housekeeping *out);
bool housekeeping_covers(const struct housekeeping *housekeeping, const char *path);
bool housekeeping_covers_fat(const char *path);
void housekeeping_free(struct housekeeping *housekeeping);
