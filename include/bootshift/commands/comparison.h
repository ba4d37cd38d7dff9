/* The benchmarks around a migration: card against drive before it, and the new root after the first boot. */
#pragma once

#include "bootshift/bench/result.h"
#include "bootshift/board/board.h"

/* In the state directory. `bootshift report` without arguments shows these two. */
#define COMPARISON_BEFORE_FILE "bench-before.json"
#define COMPARISON_AFTER_FILE "bench-after.json"

struct comparison_request {
    const struct board *board;
    const struct medium *card;
    const char *card_directory; /* on the card and writable, for a scratch file; NULL reads the card raw */
    const struct medium *target;
    bool card_is_running; /* this system was booted from it, so its boot time is the card's */
};

struct comparison;

/* Writes nothing; the target need not be claimed or exist yet. A card too full for a scratch file is read
 * raw. */
int comparison_check(const struct comparison_request *request, struct notes *notes);
/* The most that comparison_run() takes, for the plan. */
double comparison_seconds(void);

/* The quick suite on both. The target is claimed and blank: all but its first and last MiB may be
 * overwritten. */
int comparison_run(const struct comparison_request *request, struct comparison **out);
void comparison_free(struct comparison **comparison);

/* A heading and one aligned line for each test: card, drive and speed-up. Within 80 columns. */
void comparison_rows(const struct comparison *comparison, struct strings *rows);
/* Sets parent[key] = {"runs": [card, drive], "speedups": {test: ratio}}. */
void comparison_json(const struct comparison *comparison, json_object *parent, const char *key);

/* The bytes of COMPARISON_BEFORE_FILE, for the copy's state directory. Remove its COMPARISON_AFTER_FILE too.
 */
void comparison_document(const struct comparison *comparison, struct text *out);
/* Writes that file to --state-dir, and removes an earlier migration's COMPARISON_AFTER_FILE. */
int comparison_save(const struct comparison *comparison, const char *state_dir);

/*
 * After the first boot: the same suite in `directory` (on the new root), saved as COMPARISON_AFTER_FILE.
 * Returns 1, or 0 without running where there is no earlier run to compare with, or this one exists.
 * Takes about 12 s. The boot time is known only once systemd has finished starting, so call it from a unit
 * that start-up does not wait for (Type=simple or idle): it waits up to two minutes for that.
 */
int comparison_after_boot(const struct board *board, const char *state_dir, const char *directory,
                          struct notes *notes);

/*
 * For `report`: before and after; or, with a note, card and raw drive until the new root has been measured.
 * Returns 1, or 0 where no migration has been benchmarked.
 */
int comparison_load(const char *state_dir, struct bench_runs *runs, struct notes *notes);
