#include "bootshift/base/arena.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <sys/mman.h>
#include <zstd.h>

#define ALIGNMENT 64
#define SAVING_LEVEL 1

int arena_open(uint64_t size, struct arena **out)
{
    for (size = min_u64(size, SIZE_MAX / 4); size >= MIB; size /= 2) {
        struct arena *arena = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (arena == MAP_FAILED)
            continue;
        *arena = (struct arena){.size = (size_t)size, .used = ALIGNMENT};
        *out = arena;
        return 0;
    }
    return fail("there is not enough memory");
}

void arena_close(struct arena **arena)
{
    if (*arena)
        munmap(*arena, (*arena)->size);
    *arena = NULL;
}

void *arena_take(struct arena *arena, size_t size)
{
    uint64_t end = round_up(arena->used + min_u64(size, TIB), ALIGNMENT);
    if (end > arena->size) {
        arena->lacked = end;
        return NULL;
    }
    arena->last = arena->used;
    arena->used = (size_t)end;
    return (char *)arena + arena->last;
}

void arena_give_back(struct arena *arena, const void *memory)
{
    if (memory == (char *)arena + arena->last)
        arena->used = arena->last;
}

int arena_save(const struct arena *arena, struct text *out)
{
    size_t room = ZSTD_compressBound(arena->used);
    AUTO_FREE char *packed = xalloc(room);
    size_t size = ZSTD_compress(packed, room, arena, arena->used, SAVING_LEVEL);
    if (ZSTD_isError(size))
        return fail("cannot save a decoder's state: %s", ZSTD_getErrorName(size));
    text_add(out, packed, size);
    return 0;
}

int arena_restore(struct arena *arena, const struct text *saved)
{
    size_t result = ZSTD_decompress(arena, arena->size, saved->data, saved->size);
    return ZSTD_isError(result) ? fail("cannot restore a decoder's state: %s", ZSTD_getErrorName(result)) : 0;
}
