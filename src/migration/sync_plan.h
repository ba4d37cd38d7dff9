/* What a catch-up copies, what it leaves alone, and how it edits its target afterwards. */
#pragma once

#include "bootshift/migration/pair.h"
#include "bootshift/sync/file_sync.h"

/* With both disks loaded. */
int sync_plan(struct pair *pair, enum side target, struct file_sync *out);
/* Appends the places on that side that are the migration's own doing, as places_add() does. */
int sync_plan_list_own(const struct pair *pair, enum side side, struct strings *places);
/* From the source's files alone: the edits that make their copies name the target, with its numbers. */
int sync_plan_edits(struct pair *pair, enum side target, struct edits *out);
/* After those, with the target loaded again: a card that got a root-only drive's files stands alone again. */
int sync_plan_finish(struct pair *pair, enum side target);
