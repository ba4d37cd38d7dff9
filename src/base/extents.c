#include "bootshift/base/extents.h"

#include "bootshift/base/units.h"

#include <stdlib.h>

void extents_add(struct extents *set, uint64_t start, uint64_t size)
{
    if (size == 0)
        return;
    struct extent *last = set->count ? &set->items[set->count - 1] : NULL;
    if (last && start >= last->start && start <= last->end) {
        last->end = max_u64(last->end, start + size);
        return;
    }
    bool stays_tidy = set->tidy_count == set->count && (!last || start > last->end);
    *LIST_APPEND(set) = (struct extent){start, start + size};
    set->tidy_count += stays_tidy;
    /* A writer that keeps to the same blocks must not grow the set for ever. */
    if (set->count > 2 * set->tidy_count + 4096)
        extents_tidy(set);
}

static int compare_starts(const void *a, const void *b)
{
    const struct extent *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

static void join_sorted(struct extents *set, uint64_t gap)
{
    size_t last = 0;
    for (size_t i = 1; i < set->count; i++)
        if (set->items[i].start <= set->items[last].end + gap)
            set->items[last].end = max_u64(set->items[last].end, set->items[i].end);
        else
            set->items[++last] = set->items[i];
    set->count = set->tidy_count = set->count ? last + 1 : 0;
}

void extents_tidy(struct extents *set)
{
    if (set->tidy_count == set->count)
        return;
    qsort(set->items, set->count, sizeof(*set->items), compare_starts);
    join_sorted(set, 0);
}

void extents_bridge(struct extents *set, uint64_t gap)
{
    extents_tidy(set);
    join_sorted(set, gap);
}

void extents_unite(struct extents *set, struct extents *other)
{
    FOR_EACH (extent, other)
        extents_add(set, extent->start, extent->end - extent->start);
    extents_tidy(set);
}

void extents_subtract(struct extents *set, struct extents *other)
{
    struct extents rest = {0};
    size_t next = 0;
    extents_tidy(set);
    extents_tidy(other);
    FOR_EACH (extent, set) {
        uint64_t position = extent->start;
        while (next < other->count && other->items[next].end <= position)
            next++;
        for (size_t i = next; i < other->count && other->items[i].start < extent->end; i++) {
            if (other->items[i].start > position)
                extents_add(&rest, position, other->items[i].start - position);
            position = other->items[i].end;
        }
        if (position < extent->end)
            extents_add(&rest, position, extent->end - position);
    }
    extents_free(set);
    *set = rest;
}

void extents_remove(struct extents *set, uint64_t start, uint64_t size)
{
    AUTO(extents_free) struct extents range = {0};
    extents_add(&range, start, size);
    extents_subtract(set, &range);
}

void extents_clip(struct extents *set, uint64_t start, uint64_t size)
{
    AUTO(extents_free) struct extents outside = {0};
    extents_add(&outside, 0, start);
    extents_add(&outside, start + size, UINT64_MAX - start - size);
    extents_subtract(set, &outside);
}

void extents_align(struct extents *set, uint64_t unit)
{
    FOR_EACH (extent, set)
        *extent = (struct extent){round_down(extent->start, unit), round_up(extent->end, unit)};
    set->tidy_count = 0;
    extents_tidy(set);
}

size_t extents_first_past(struct extents *set, uint64_t offset)
{
    extents_tidy(set);
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool extents_touch(struct extents *set, uint64_t start, uint64_t size)
{
    size_t first = extents_first_past(set, start);
    return size && first < set->count && set->items[first].start < start + size;
}

uint64_t extents_size(struct extents *set)
{
    uint64_t size = 0;
    extents_tidy(set);
    FOR_EACH (extent, set)
        size += extent->end - extent->start;
    return size;
}

void extents_free(struct extents *set)
{
    free(set->items);
    *set = (struct extents){0};
}
