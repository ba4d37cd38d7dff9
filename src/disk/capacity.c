#include "bootshift/disk/capacity.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <string.h>

#define BLOCK 4096
#define STEP_LIMIT 65536

/*
 * A drive that wraps at R stores offsets R apart in one place. Blocks go to the first n steps and to
 * every n-th step after them, so that any whole number of steps is the distance of some pair.
 */
static bool is_sampled(uint64_t step, uint64_t steps, uint64_t n)
{
    return step <= n || step % n == 0 || step == steps;
}

static void fill_block(uint64_t *block, uint64_t nonce, uint64_t offset)
{
    for (size_t i = 0; i < BLOCK / sizeof(*block); i++)
        block[i] = (nonce + offset + i) * UINT64_C(0x9e3779b97f4a7c15);
}

int capacity_prove(const struct medium *medium)
{
    if (medium->is_image || medium->size < 4 * MIB)
        return 0;
    uint64_t stride = MIB, n = 1, nonce;
    while (medium->size / stride > STEP_LIMIT)
        stride *= 2;
    uint64_t steps = (medium->size - BLOCK) / stride;
    while (n * n < steps)
        n++;
    TRY(random_fill(&nonce, sizeof(nonce)));
    AUTO_FREE uint64_t *expected = xalloc_aligned(BLOCK);
    AUTO_FREE uint64_t *found = xalloc_aligned(BLOCK);

    for (uint64_t step = 1; step <= steps; step++)
        if (is_sampled(step, steps, n)) {
            fill_block(expected, nonce, step * stride);
            TRY(interrupt_check());
            TRY(medium_write(medium, expected, BLOCK, step * stride));
        }
    TRY(medium_flush(medium));
    for (uint64_t step = 1; step <= steps; step++)
        if (is_sampled(step, steps, n)) {
            fill_block(expected, nonce, step * stride);
            TRY(medium_read(medium, found, BLOCK, step * stride));
            if (memcmp(found, expected, BLOCK) != 0)
                return with_remedy(
                    fault("%s claims %s, but lost what was written at %s: it is fake or failing",
                          medium->path, format_size(medium->size).text, format_size(step * stride).text),
                    "Use another drive. f3probe finds this one's real size.");
        }
    return 0;
}
