/* Gathering the evidence on which of a disk's filesystems and subvolumes is its root. */
#pragma once

#include "system/resolve/root.h"

/* Appends those of one partition. */
int candidates_find(struct volume *volume, const struct partition *partition, struct candidates *out);
void candidates_free(struct candidates *candidates);
/* Once the loader's files are in the chain: sets its root and subvolume. May add candidates. */
int chain_choose_root(struct boot_chain *chain, const struct root_hints *hints,
                      struct candidates *candidates);
/* Once the chain is whole: tells an appliance, and the partition that holds the data. */
int chain_classify(struct boot_chain *chain, const struct candidates *candidates);
