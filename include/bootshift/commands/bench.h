/* Benchmarking what a user names, with the facts of the machine and the drive recorded. */
#pragma once

#include "bootshift/bench/engine.h"
#include "bootshift/board/board.h"

struct bench_target {
    const char *label;
    const char *directory;       /* for the scratch file; may be NULL */
    const struct medium *medium; /* may be NULL */
    bool destructive;            /* the medium is claimed, and may be overwritten */
    uint64_t margin;             /* left alone at both ends of the medium */
};

/* Appends one run. */
int bench_target_run(const struct board *board, const struct suite *suite, const struct bench_target *target,
                     unsigned repeats, struct bench_runs *runs);

/* A command-line operand, opened. */
struct bench_operand {
    char *label, *directory;
    struct medium medium;
};

/*
 * A directory stays one. A disk or an image gets the mount point of its largest writable filesystem, if it
 * has one; under `destructive` it has to pass the guards of a wipe instead. Writes nothing.
 */
int bench_operand_open(const char *path, bool destructive, struct bench_operand *out);
void bench_operand_close(struct bench_operand *operand);
/* Removes the table and signatures of a claimed disk, so that it does not look whole afterwards. */
int bench_operand_clear(struct bench_operand *operand);
