/* Which two disks are compared, and what to pass over. */
#pragma once

#include "bootshift/sync/lineage.h"
#include "bootshift/sync/sole_files.h"
#include "bootshift/system/chain.h"

/* The pointers after the first four may be NULL. */
struct disk_comparison {
    struct open_disk holder, other;
    const struct mapping *mapping; /* from the other to the holder */
    const struct lineage *lineage; /* the other's */

    const struct boot_chain *chain; /* the holder's, which says where its logs and caches are */
    const struct strings *exempt;   /* places that the caller answers for */
    const struct strings *kept;     /* --exclude's patterns, for root's files that will stay as they are */
    bool keeps_unpaired;            /* so will partitions without a counterpart */
    bool ignores_unmountable;
    bool is_half_copied; /* a copy from the other was cut short, and may have changed what was due */
    bool counts_deletions, lists_deletions;
    /* A directory with nothing new below it need not be read. Deletions are counted in full only if many. */
    bool seeks_changes_only;

    /* For a copy by release 0.1, which kept no lists. */
    int64_t parted;                 /* nanoseconds since 1970, or 0 */
    const struct strings *left_out; /* the patterns of root's files that the other was not given */

    /* Gets every file, also past SOLE_FILES_LIMIT. */
    void (*take)(void *context, const struct sole_file *file);
    void *context;
};
