/* The unit by which a shrunk image fills its disk at the first boot. */
#pragma once

#include "bootshift/system/chain.h"

/* `table` is the image's. Where that partition cannot grow by itself, a note says so instead. */
int growth_add(const struct boot_chain *chain, const struct table *table, unsigned number,
               struct edits *edits, struct notes *notes);
int growth_remove(const struct boot_chain *chain, struct edits *edits);
bool growth_is_pending(const struct boot_chain *chain);
