/* The magic numbers by which tables, filesystems and RAID members are recognised. */
#pragma once

#include "bootshift/disk/medium.h"

struct signature {
    uint64_t offset;
    size_t size;
    char type[32];
    bool is_table;
};

struct signatures {
    struct signature *items;
    size_t count;
};

/* Those of the disk and of each partition, also where only a backup GPT lists them. Writes nothing. */
int signatures_find(const struct medium *medium, struct signatures *out);
void signatures_free(struct signatures *signatures);
