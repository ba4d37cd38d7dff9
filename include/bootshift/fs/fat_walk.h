/* Listing a FAT's files from its sectors, which takes no mount and no program. */
#pragma once

#include "bootshift/fs/filesystem.h"

struct fat_entry {
    const char *path; /* UTF-8, from the top */
    uint64_t size;
    int64_t modified; /* seconds since 1970, as if its time zone were UTC */
    /* Of its name in any letter case, and its content or else its size and time. A faithful copy has the
     * same. */
    uint64_t version;
};

typedef int fat_visitor(void *context, const struct fat_entry *file);

/* Visits no directories. Faults a damaged chain, and refuses nesting past 128 levels. */
int fat_walk(const struct fs_reader *reader, fat_visitor *visit, void *context);
