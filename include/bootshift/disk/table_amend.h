/* Changing the system's own entries in a shared drive's table. This is the only write past a fence. */
#pragma once

#include "bootshift/disk/table.h"

/* Refuses a table that could not be amended safely. Writes nothing. */
int table_check_amendable(const struct medium *medium, const struct table *table);
/*
 * Gives the disk the own partitions of `wanted`. The entries of the kept ones stay byte for byte, and a cut
 * at any moment leaves the old table or the new. A logical partition can be changed, but not added or
 * removed.
 */
int table_amend(const struct medium *medium, const struct table *wanted);
