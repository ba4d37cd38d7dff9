/* The one list of what only a disk holds. Every guard against overwriting or forgetting a file asks here. */
#pragma once

#include "bootshift/copy/baseline.h"
#include "bootshift/sync/sole_files.h"
#include "bootshift/system/chain.h"

/* A filesystem to look through. */
struct compared_partition {
    unsigned number;
    unsigned counterpart;  /* on the other disk; 0 for none */
    struct strings exempt; /* files and directories that the caller answers for */
    /* For a copy by a release that kept no lists: the patterns of what it left out. May be NULL. */
    const struct strings *excludes;
};

struct disk_comparison {
    struct open_disk holder, other;
    const struct boot_chain *chain; /* the holder's, which says where its logs and caches are; may be NULL */
    int64_t parted;                 /* for such a copy too: nanoseconds since 1970, or 0 */
    bool is_half_copied; /* a copy from the other was cut short, and may have changed any file that both have
                          */
    struct {
        struct compared_partition *items;
        size_t count;
    } partitions;
};

void disk_comparison_free(struct disk_comparison *comparison);
/* Writes nothing. A file is listed unless its version has been shared, or the other disk has the same bytes.
 */
int compare_disks(const struct disk_comparison *comparison, struct sole_files *out);
