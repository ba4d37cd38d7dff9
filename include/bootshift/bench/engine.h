/* Running a suite on a directory, through a scratch file, or on a device. */
#pragma once

#include "bootshift/bench/measure.h"

#define REPEAT_LIMIT 100

/* With both, writes go to the directory, and so do reads unless the suite asks for the device. */
struct bench_subject {
    const char *directory; /* may be NULL */
    const char *device_name;
    int device; /* -1 if there is none; its O_DIRECT flag is switched and put back */
    bool device_is_expendable;
    uint64_t start, size; /* the part of the device to use */
    struct watcher watcher;
};

/* Refuses a directory that cannot take a scratch file, or has too little room. Writes nothing. */
int bench_check_directory(const char *directory);

/* Appends the results to `run`, and sets its caveat if the drive was not what was measured. */
int bench_execute(const struct suite *suite, const struct bench_subject *subject, unsigned repeats,
                  struct bench_run *run);
