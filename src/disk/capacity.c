#include "bootshift/disk/capacity.h"

#include "bootshift/base/error.h"
#include "bootshift/base/extents.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"

#include <string.h>

#define BLOCK 4096
#define STEP_LIMIT 65536

/*
 * A drive that wraps at R stores offsets R apart in one place. Blocks go to the first n steps and to
 * every n-th step after them, so that any whole number of steps is the distance of some pair.
 */
static void choose_samples(const struct medium *medium, struct extents *samples)
{
    uint64_t size = medium->size, stride = MIB, n = 1;
    while (size / stride > STEP_LIMIT)
        stride *= 2;
    uint64_t steps = (size - BLOCK) / stride;
    while (n * n < steps)
        n++;
    for (uint64_t step = 1; step <= steps; step++)
        if (step <= n || step % n == 0 || step == steps)
            extents_add(samples, step * stride, BLOCK);
    /* The first steps may be kept, and then are only read. The last n of each range take their part. */
    FOR_EACH (range, &medium->fence)
        for (uint64_t step = (range->end - 1) / stride, left = n; left && step * stride > range->start;
             step--, left--)
            extents_add(samples, step * stride, BLOCK);
    extents_tidy(samples);
}

static int read_samples(const struct medium *medium, const struct extents *samples, char *blocks)
{
    for (size_t i = 0; i < samples->count; i++)
        TRY(medium_read(medium, blocks + i * BLOCK, BLOCK, samples->items[i].start));
    return 0;
}

static int write_samples(const struct medium *medium, const struct extents *samples, const char *blocks)
{
    for (size_t i = 0; i < samples->count; i++)
        if (fence_covers(&medium->fence, samples->items[i].start, BLOCK))
            TRY(medium_write(medium, blocks + i * BLOCK, BLOCK, samples->items[i].start));
    return medium_flush(medium);
}

/* Returns the offset of a block that went missing or turned up in a kept partition, or 0. */
static uint64_t find_stray(const struct medium *medium, const struct extents *samples, const char *expected,
                           const char *found)
{
    for (size_t i = 0; i < samples->count; i++) {
        bool was_written = fence_covers(&medium->fence, samples->items[i].start, BLOCK);
        if (was_written && memcmp(found + i * BLOCK, expected + i * BLOCK, BLOCK) != 0)
            return samples->items[i].start;
        for (size_t j = 0; !was_written && j < samples->count; j++)
            if (memcmp(found + i * BLOCK, expected + j * BLOCK, BLOCK) == 0)
                return samples->items[j].start;
    }
    return 0;
}

int capacity_prove(const struct medium *medium, bool put_back)
{
    AUTO(extents_free) struct extents samples = {0};
    if (medium->is_image || medium->size < 4 * MIB)
        return 0;
    choose_samples(medium, &samples);
    put_back |= medium->fence.is_up; /* a drive that wraps may put them into a kept partition */
    size_t size = samples.count * BLOCK;
    AUTO_FREE char *original = xalloc_aligned(size);
    AUTO_FREE char *expected = xalloc_aligned(size);
    AUTO_FREE char *found = xalloc_aligned(size);
    TRY(random_fill(expected, size));
    if (put_back)
        TRY(read_samples(medium, &samples, original));
    TRY(write_samples(medium, &samples, expected));
    TRY(read_samples(medium, &samples, found));
    uint64_t stray = find_stray(medium, &samples, expected, found);
    int status = put_back ? write_samples(medium, &samples, original) : 0;
    if (stray)
        return with_remedy(fault("%s claims %s, but lost what was written at %s: it is fake or failing",
                                 medium->path, format_size(medium->size).text, format_size(stray).text),
                           "Use another drive. f3probe finds this one's real size.");
    return status;
}
