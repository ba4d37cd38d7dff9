/* Timing one test once, on an area that is ready for it. For src/bench only. */
#pragma once

#include "bootshift/bench/result.h"

/* Latencies to within 1%, in constant memory. */
#define HISTOGRAM_STEPS 64 /* in each doubling */
#define HISTOGRAM_DOUBLINGS 42

struct histogram {
    uint64_t counts[HISTOGRAM_STEPS * HISTOGRAM_DOUBLINGS];
    uint64_t total;
    double sum;
};

void histogram_add(struct histogram *histogram, double seconds);
double histogram_quantile(const struct histogram *histogram, double share); /* in seconds */

/* Visits each of `count` places once, in a scattered order, and then starts again. */
struct shuffle {
    uint64_t count, mask, state;
};

void shuffle_start(struct shuffle *shuffle, uint64_t count, uint64_t seed);
uint64_t shuffle_next(struct shuffle *shuffle);

struct watcher {
    void (*look)(void *context); /* called about once a second; may be NULL */
    void *context;
};

struct area {
    const char *name; /* for messages */
    int fd;           /* in the test's cache mode; a directory for OPERATION_CREATE */
    uint64_t start, size;
    struct watcher watcher;
};

/* Sets the measured members of `out`, and of `unflushed` for a test that has FLUSH_END. */
int measure(const struct bench_test *test, const struct area *area, struct bench_result *out,
            struct bench_result *unflushed);

/* A file without a name, which vanishes with its descriptor. */
int scratch_open(int directory, const char *name);
