/* What a benchmark measured, on what, and its stored form. No serial number is ever part of it. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/bench/suite.h"

#define RUNS_FORMAT "bootshift-bench"
#define RUNS_VERSION 1
#define RUN_LIMIT 32

struct speeds {
    double *items; /* bytes a second */
    size_t count;
};

struct bench_result {
    char name[TEST_NAME_SIZE];
    enum operation operation;
    enum pattern pattern;
    enum cache_use cache;
    enum flush flush;
    uint64_t block;
    unsigned depth;
    char skipped[96]; /* the reason; empty if it ran */

    /* With several repeats, speed and IOPS are their median, and the rest is the middle repeat's. */
    double bytes_per_second, iops;
    double mean_us, p50_us, p99_us;
    uint64_t bytes;
    double seconds;
    unsigned repeats;
    double best, spread;   /* the fastest repeat's speed; (fastest - slowest) / median */
    struct speeds samples; /* of PATTERN_SPREAD, from start to end */
};

struct bench_results {
    struct bench_result *items;
    size_t count;
};

/* Strings are empty and numbers 0 where unknown. */
struct bench_run {
    char label[64];
    char suite[TEST_NAME_SIZE];
    uint64_t time;
    char board_id[32], board[96], kernel[80], governor[32];
    unsigned cpu_mhz;
    char model[80], link_kind[32], link[64], driver[32];
    double link_ceiling;
    char access[80];  /* "scratch file on ext4" */
    char caveat[160]; /* why these are not the drive's speeds, if they are not */
    bool under_voltage, throttled;
    double boot_seconds;
    struct bench_results tests;
    struct strings findings; /* interpretation: made afresh for each report */
};

struct bench_runs {
    struct bench_run *items;
    size_t count;
};

void bench_runs_free(struct bench_runs *runs);
/* NULL if the run lacks the test or skipped it. */
const struct bench_result *run_result(const struct bench_run *run, const char *name);

void runs_to_json(const struct bench_runs *runs, json_object *parent); /* sets "runs" */
json_object *runs_document(const struct bench_runs *runs);
/* Appends. Returns 1, or 0 for a missing file. */
int runs_load(const char *path, struct bench_runs *runs);
int runs_save(const char *path, const struct bench_runs *runs);
