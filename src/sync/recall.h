/* Which of the files on one partition the other disk is known to have had. */
#pragma once

#include "bootshift/sync/disk_comparison.h"

/* What the partitions that came before have shown. {0} at first. */
struct earlier_partitions {
    bool had_lists, other_went_back;
    int64_t since;
};

struct known_files {
    struct versions versions;
    struct strings left_out; /* patterns of what the other was not given, whatever its version */
};

/* {0} knows of no file. */
struct recollection {
    struct known_files shared;    /* with the other disk itself */
    struct known_files inherited; /* with the disks that it came from */
    struct versions edited;       /* by bootshift, and so never anybody's only copy */
    /* The other's inodes as they were copied, where the holder is half copied or `other_was_checked`. */
    struct versions taken;
    bool has_lists;
    int64_t since;          /* without lists: what is older than this was copied */
    int64_t stamped;        /* when bootshift last changed the holder; 0 if it never did */
    bool other_was_checked; /* fsck may have run on it since they parted */
    bool other_went_back;   /* to a state from before they parted, as by a restore */
};

/* Call it for the filesystems with directories first: the others have no stamps. */
int recall(const struct disk_comparison *comparison, const struct partition *own,
           const struct partition *other, struct earlier_partitions *earlier, struct recollection *out);
void recollection_free(struct recollection *recollection);
