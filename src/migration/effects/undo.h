/* Edits to boot files, remembered in the record so that they can be taken back. */
#pragma once

#include "bootshift/migration/pair.h"

/* Which effect an edit belongs to. Its path and its tag tell, as they do in records of version 1. */
enum undo_part {
    PART_FALLBACK = 1,
    PART_DRIVERS = 2, /* any other addition to an initramfs */
    PART_TRYBOOT = 4,
    PART_REDIRECTION = 8,
    PART_ALL = 15,
};

/* Remembers the edits, saves that disk's record, and only then makes them. */
int undo_edit(struct pair *pair, enum side side, const struct edits *edits);
bool undo_has(const struct pair *pair, enum side side, enum undo_part parts);
/* The last first, and forgets them. A file that something else has rewritten or removed since stays so. */
int undo_revert(struct pair *pair, enum side side, enum undo_part parts);
/* Appends "Restore PATH ..." for each file. */
void undo_describe(const struct pair *pair, enum side side, enum undo_part parts, struct strings *lines);
void undo_list_paths(const struct pair *pair, enum side side, unsigned partition, struct strings *paths);

/* Whether making them would change nothing. */
bool edits_are_made(const struct edits *edits, struct volumes *volumes);
