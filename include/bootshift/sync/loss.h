/* What a source has lost, and its earlier copy still has: a filesystem, the system, its init or its kernel.
 */
#pragma once

#include "bootshift/copy/baseline.h"
#include "bootshift/disk/mapping.h"
#include "bootshift/system/chain.h"

struct loss_search {
    struct open_disk source;
    const struct boot_chain *chain; /* the source's */
    /* NULL for one that cannot be looked into, such as a compressed image. It is then taken to be sound. */
    const struct open_disk *target;
    const struct mapping *mapping;
    bool is_rescue; /* files that are cut short are expected */
};

/* Returns 1 and a sentence, which the caller frees; or 0. */
int loss_find(const struct loss_search *search, char **loss);
