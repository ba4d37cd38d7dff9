#include "bootshift/bench/measure.h"

#include <math.h>

void histogram_add(struct histogram *histogram, double seconds)
{
    double step = log2(fmax(seconds * 1e9, 1)) * HISTOGRAM_STEPS;
    histogram->counts[(size_t)fmin(step, HISTOGRAM_STEPS * HISTOGRAM_DOUBLINGS - 1)]++;
    histogram->total++;
    histogram->sum += seconds;
}

double histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (size_t step = 0; step < COUNT_OF(histogram->counts); step++) {
        seen += histogram->counts[step];
        if (seen && (double)seen >= share * (double)histogram->total)
            return exp2(((double)step + 0.5) / HISTOGRAM_STEPS) / 1e9;
    }
    return 0;
}

void shuffle_start(struct shuffle *shuffle, uint64_t count, uint64_t seed)
{
    *shuffle = (struct shuffle){.count = count, .mask = 1, .state = seed};
    while (shuffle->mask < count - 1)
        shuffle->mask = shuffle->mask << 1 | 1;
}

/*
 * A full-period generator modulo a power of two, skipping what is out of range. The shift hides the
 * regularity of its low bits, and is itself one-to-one.
 */
uint64_t shuffle_next(struct shuffle *shuffle)
{
    int half = (__builtin_popcountll(shuffle->mask) + 1) / 2;
    for (;;) {
        shuffle->state =
            (shuffle->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407)) & shuffle->mask;
        uint64_t place = shuffle->state ^ shuffle->state >> half;
        if (place < shuffle->count)
            return place;
    }
}
