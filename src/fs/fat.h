/* Where the parts of a FAT lie. */
#pragma once

#include "bootshift/fs/filesystem.h"

struct fat_geometry {
    uint8_t boot_sector[512];
    uint64_t sector, cluster, table_start, root_start, data_start, size, clusters;
    unsigned bits;
    size_t state_offset; /* of the dirty flag; the extended signature and the serial follow */
};

int fat_read_geometry(const struct fs_reader *reader, struct fat_geometry *out);
/* Entry `index` of a piece of the table that starts at an even entry. */
uint32_t fat_table_entry(const uint8_t *table, uint64_t index, unsigned bits);
