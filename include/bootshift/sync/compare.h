/* The one list of what only a disk holds. Every guard against overwriting or forgetting a file asks here. */
#pragma once

#include "bootshift/sync/disk_comparison.h"

/* Files and directories of a disk, each as "NUMBER PATH". The path "/" is the whole partition. */
void places_add(struct strings *places, unsigned partition, const char *path);
/* Appends the paths of those on that partition. `places` may be NULL. */
void places_on(const struct strings *places, unsigned partition, struct strings *paths);

/* Writes nothing. A file is listed unless its version has been shared, or the other disk has the same bytes.
 */
int compare_disks(const struct disk_comparison *comparison, struct sole_files *out);
/* The same, with the mapping and the lineage from the disks themselves. Returns 1, or 0 for strangers. */
int compare_copies(const struct disk_comparison *comparison, struct sole_files *out);
