/* Keeps a live filesystem's bitmaps in memory, so that a freeze need read only those that changed. */
#pragma once

#include "bootshift/fs/filesystem.h"

struct cached_block {
    uint64_t offset;
    char *data;
};

struct block_cache {
    const struct region *region;
    struct cached_block *items; /* by offset */
    size_t count;
};

struct fs_reader block_cache_reader(struct block_cache *cache);
void block_cache_forget(struct block_cache *cache, struct extents *changed);
void block_cache_free(struct block_cache *cache);
