/* Sets of byte ranges. Their memory follows the fragmentation of a disk, not its size. */
#pragma once

#include "bootshift/base/memory.h"

struct extent {
    uint64_t start;
    uint64_t end; /* the first byte past it */
};

/* {0} is the empty set. */
struct extents {
    struct extent *items;
    size_t count;
    size_t tidy_count; /* this many are known to be sorted and apart */
};

/* In any order, overlapping or not. Call extents_tidy() before reading `items`; the functions below do. */
void extents_add(struct extents *set, uint64_t start, uint64_t size);
void extents_tidy(struct extents *set);

void extents_unite(struct extents *set, struct extents *other);
void extents_subtract(struct extents *set, struct extents *other);
void extents_remove(struct extents *set, uint64_t start, uint64_t size);
/* Keeps what lies inside the range. */
void extents_clip(struct extents *set, uint64_t start, uint64_t size);
/* Widens each range to multiples of `unit`. */
void extents_align(struct extents *set, uint64_t unit);
/* Joins ranges that are at most `gap` apart. */
void extents_bridge(struct extents *set, uint64_t gap);
/* The index of the first range that ends after `offset`; the count if none does. */
size_t extents_first_past(struct extents *set, uint64_t offset);
bool extents_touch(struct extents *set, uint64_t start, uint64_t size);
uint64_t extents_size(struct extents *set);
void extents_free(struct extents *set);
