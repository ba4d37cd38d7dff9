/* An encrypted system: getting at its root, and how it unlocks itself at boot. */
#pragma once

#include "bootshift/system/chain.h"

/*
 * Opens in `table` what the keys at hand open, those that its crypttab names included. It asks for a
 * passphrase, or refuses, only where the root is still locked; with `insists`, also where no system is seen.
 */
int system_unlock(const struct medium *medium, struct table *table, unsigned root, bool insists);
/* Refuses, with the way to give the key, if that partition is LUKS and not open. It may be NULL. */
int require_unlocked(const struct medium *medium, const struct partition *partition);
/* For root alone, on the root filesystem. Not an edit, which would be kept in ordinary memory. */
int system_write_key(const struct boot_chain *chain, const char *path, const struct secret *key);
/* Whether the kernels that its loader starts all have that module, or have it built in. */
bool chain_kernels_have(const struct boot_chain *chain, const char *module);
