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
static void choose_samples(uint64_t size, struct extents *samples)
{
    uint64_t stride = MIB, n = 1;
    while (size / stride > STEP_LIMIT)
        stride *= 2;
    uint64_t steps = (size - BLOCK) / stride;
    while (n * n < steps)
        n++;
    for (uint64_t step = 1; step <= steps; step++)
        if (step <= n || step % n == 0 || step == steps)
            extents_add(samples, step * stride, BLOCK);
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
        TRY(medium_write(medium, blocks + i * BLOCK, BLOCK, samples->items[i].start));
    return medium_flush(medium);
}

int capacity_prove(const struct medium *medium, bool put_back)
{
    AUTO(extents_free) struct extents samples = {0};
    if (medium->is_image || medium->size < 4 * MIB)
        return 0;
    choose_samples(medium->size, &samples);
    size_t size = samples.count * BLOCK;
    AUTO_FREE char *original = xalloc_aligned(size);
    AUTO_FREE char *expected = xalloc_aligned(size);
    AUTO_FREE char *found = xalloc_aligned(size);
    TRY(random_fill(expected, size));
    if (put_back)
        TRY(read_samples(medium, &samples, original));
    TRY(write_samples(medium, &samples, expected));
    TRY(read_samples(medium, &samples, found));
    for (size_t i = 0; i < samples.count; i++)
        if (memcmp(found + i * BLOCK, expected + i * BLOCK, BLOCK) != 0)
            return with_remedy(fault("%s claims %s, but lost what was written at %s: it is fake or failing",
                                     medium->path, format_size(medium->size).text,
                                     format_size(samples.items[i].start).text),
                               "Use another drive. f3probe finds this one's real size.");
    return put_back ? write_samples(medium, &samples, original) : 0;
}
