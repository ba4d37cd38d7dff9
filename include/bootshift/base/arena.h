/* Memory for a library whose whole state is to be saved, and later put back at the same addresses. */
#pragma once

#include "bootshift/base/text.h"

/* It lies at the start of its own memory, and so is saved with that. */
struct arena {
    size_t size, used, last;
    uint64_t lacked; /* the size that would have let the last failed allocation succeed */
};

/* Only what is used of `size` takes up memory. It is smaller where the address space is short. */
int arena_open(uint64_t size, struct arena **out);
void arena_close(struct arena **arena);
/* NULL when it is full. */
void *arena_take(struct arena *arena, size_t size);
/* Only the room of the latest allocation is used again. */
void arena_give_back(struct arena *arena, const void *memory);

/* Compressed. */
int arena_save(const struct arena *arena, struct text *out);
int arena_restore(struct arena *arena, const struct text *saved);
