/* Which volume of a migration's card is which of its drive's. */
#pragma once

#include "bootshift/migration/pair.h"
#include "bootshift/sync/lineage.h"

/* Finds the record's volumes on the disks. A record without a mapping gets one, once both disks are loaded.
 */
void pair_map(struct pair *pair);
/* From the other side to that one. */
void pair_mapping_to(const struct pair *pair, enum side side, struct mapping *out);
/* What the two disks' lineages say of each other. */
int pair_kinship(const struct pair *pair, enum kinship *out);
struct open_disk system_disk_files(const struct system_disk *disk);
