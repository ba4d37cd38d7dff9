/* A list of benchmark tests: the contents of one file of suites/. Plain data. */
#pragma once

#include "bootshift/base/text.h"

#define SUITE_DIRECTORY "/etc/bootshift/suites"
#define SUITE_TEST_LIMIT 64
#define SAMPLE_LIMIT 10000
#define BLOCK_UNIT 4096
#define IN_FLIGHT_LIMIT ((uint64_t)32 << 20) /* block times depth; a larger block is moved in pieces */
#define TEST_NAME_SIZE 49

enum operation {
    OPERATION_READ,
    OPERATION_WRITE,
    OPERATION_CREATE, /* a new file for each block */
};

enum pattern {
    PATTERN_SEQUENTIAL,
    PATTERN_RANDOM, /* no block twice before all have had their turn */
    PATTERN_SPREAD, /* evenly from start to end, keeping each block's speed */
};

enum cache_use {
    CACHE_DIRECT,
    CACHE_BUFFERED, /* through the page cache, emptied beforehand */
    CACHE_WARM,     /* from the page cache */
};

enum flush {
    FLUSH_NONE,
    FLUSH_END,
    FLUSH_EACH,
};

extern const char *const operation_names[],
    *const pattern_names[], *const cache_names[], *const flush_names[]; /* each ended by NULL */
/* The position of `name` in such a list; -1 if it is not there. */
int name_index(const char *const *names, const char *name);

struct bench_test {
    char name[TEST_NAME_SIZE];
    char unflushed_name[TEST_NAME_SIZE]; /* also report the figure from before FLUSH_END */
    enum operation operation;
    enum pattern pattern;
    enum cache_use cache;
    enum flush flush;
    uint64_t block;
    unsigned depth;
    uint64_t span;  /* the bytes that it ranges over; 0: the suite's size; UINT64_MAX: a whole device */
    uint64_t count; /* of blocks; 0: once over the span; UINT64_MAX: until the time is up */
    double seconds; /* at most */
    bool new_file;  /* write to an empty file, as dd does */
};

struct suite {
    char name[TEST_NAME_SIZE];
    uint64_t size;
    double fill_seconds; /* the test area is as much as can be written in this time; 0: no limit */
    bool reads_device;   /* read a mounted disk raw, not through a file */
    size_t count;
    struct bench_test tests[SUITE_TEST_LIMIT];
};

int suite_parse(const char *name, const char *ini, struct suite *out);
/* `name` is a file's path, or a suite of SUITE_DIRECTORY, or a built-in one. */
int suite_load(const char *name, struct suite *out);
/* The longest that one pass can take, leaving aside flushes, and filling without fill_seconds. */
double suite_seconds(const struct suite *suite);
