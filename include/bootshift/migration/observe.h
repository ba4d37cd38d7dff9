/* All the reading of a migration: finding its disks, their records and what is in effect on them. */
#pragma once

#include "bootshift/migration/pair.h"

/*
 * Opens the migration that is on record on that disk or, with NULL, in the running system, for reading.
 * Returns 1, or 0 if there is none. Needs root.
 */
int pair_open(struct pair *pair, const char *name);
/* The same, by a record that the caller has. */
int pair_open_record(struct pair *pair, const struct record *record);
/* Reads the records and the effects again, from disks that are open. */
void pair_observe(struct pair *pair);
/* Opens that side for writing, if it is attached. A failure shows in the world, and as a note. */
void pair_make_writable(struct pair *pair, enum side side);
/* Keeps the present error as the run's failure, unless it has one. */
void pair_note_failure(struct pair *pair);
