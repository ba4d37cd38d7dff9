/* The magic numbers by which tables, filesystems and RAID members are recognised. */
#pragma once

#include "bootshift/disk/medium.h"

#define SIGNATURE_LIMIT 4096

struct signature {
    uint64_t offset;
    size_t size;
    char type[32];
};

struct signatures {
    struct signature *items;
    size_t count;
};

/* Those of the disk and of each partition, also where only a backup GPT lists them. Behind a fence,
 * those of its ranges. Writes nothing. */
int signatures_find(const struct medium *medium, struct signatures *out);
int signatures_find_in(const struct medium *medium, uint64_t start, uint64_t size, struct signatures *out);
void signatures_free(struct signatures *signatures);
