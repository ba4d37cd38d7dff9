#include "copy/blocks/block_cache.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK 4096

static size_t position_of(const struct block_cache *cache, uint64_t offset)
{
    size_t low = 0, high = cache->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (cache->items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int find_block(struct block_cache *cache, uint64_t offset, const char **data)
{
    size_t at = position_of(cache, offset);
    if (at == cache->count || cache->items[at].offset != offset) {
        struct fs_reader disk = region_reader(cache->region);
        AUTO_FREE char *block = xalloc(BLOCK);
        TRY(disk.read(disk.context, block, (size_t)min_u64(BLOCK, disk.size - offset), offset));
        (void)LIST_APPEND(cache);
        memmove(cache->items + at + 1, cache->items + at, (cache->count - 1 - at) * sizeof(*cache->items));
        cache->items[at] = (struct cached_block){offset, block};
        block = NULL;
    }
    *data = cache->items[at].data;
    return 0;
}

static int read_cached(void *context, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        size_t skip = (size_t)((offset + done) % BLOCK), part = (size_t)min_u64(BLOCK - skip, size - done);
        const char *block = NULL;
        TRY(find_block(context, offset + done - skip, &block));
        memcpy((char *)data + done, block + skip, part);
        done += part;
    }
    return 0;
}

struct fs_reader block_cache_reader(struct block_cache *cache)
{
    return (struct fs_reader){read_cached, cache, cache->region->size};
}

void block_cache_forget(struct block_cache *cache, struct extents *changed)
{
    size_t kept = 0;
    FOR_EACH (block, cache)
        if (extents_touch(changed, block->offset, BLOCK))
            free(block->data);
        else
            cache->items[kept++] = *block;
    cache->count = kept;
}

void block_cache_free(struct block_cache *cache)
{
    FOR_EACH (block, cache)
        free(block->data);
    free_pointer(&cache->items);
    cache->count = 0;
}
