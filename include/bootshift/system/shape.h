/* Where a system keeps its files, and what a copy that keeps them otherwise has to mind. */
#pragma once

#include "bootshift/disk/mapping.h"
#include "bootshift/system/chain.h"

/* Timeshift takes no other names than the first two. */
#define ROOT_SUBVOLUME "/@"
#define HOME_SUBVOLUME "/@home"
#define SWAP_SUBVOLUME "/@swap" /* a subvolume with a swap file in use cannot be snapshotted */

/* Brings its branches up to date with fstab. A partition is one only if the shape had it as one. */
void chain_describe_shape(const struct boot_chain *chain, struct shape *shape);

/* Why a copy needs that partition in order to start, to follow "which"; NULL if it does not. */
const char *chain_needs_partition(const struct boot_chain *chain, unsigned partition);
/* Where a system whose root is never written keeps what it writes; 0 for any other. */
unsigned chain_written_partition(const struct boot_chain *chain);
/* Refuses a directory that cannot be given a partition of its own. */
int chain_check_data_directory(const struct boot_chain *chain, const char *directory);
/* Whether it is a plain directory on the root, and nothing is mounted there. */
bool chain_has_plain_directory(const struct boot_chain *chain, const char *directory);
/* Where a subvolume for its swap files can be mounted; NULL if it has none. */
const char *chain_swap_directory(const struct boot_chain *chain);
/* Refuses a system that could not run from a root of that type. */
int chain_check_conversion(const struct boot_chain *chain, const char *type);
/* Refuses unless the loader of `loader` can be trusted to read a root of that type. */
int chain_check_loader_reads(const struct boot_chain *loader, const char *type, const char *remedy);

/* Turns edits of the source's files into edits of the target's. */
int edits_follow_mapping(struct edits *edits, const struct mapping *mapping);
