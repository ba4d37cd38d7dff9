/* The mark that stands in sector 0, in the table's place, while a target is being written. A shared drive
 * keeps its table, and during an update's commit the mark stands in the place of its root's superblock. */
#pragma once

#include "bootshift/disk/redo_log.h"
#include "bootshift/disk/table.h"

struct unfinished {
    bool is_update; /* the old table is only hidden, and the filesystems are those of the earlier clone */
    char source_id[40];
    uint64_t seed;      /* of the new IDs */
    bool has_log;       /* the update is being replayed, and until then its filesystems are not sound */
    bool log_is_beside; /* in a file beside the image */
    struct redo_link log;
    uint64_t place;
    char root_uuid[48]; /* which it hides, on a shared drive */
};

/* Returns 1, or 0 where the disk has no mark. */
int unfinished_read(const struct medium *medium, struct unfinished *out);
/* On a shared drive. What cannot be read is no mark. */
bool unfinished_read_inside(const struct medium *medium, const struct partition *partition,
                            struct unfinished *out);
/* Whether a mark is looked for at that offset of a partition. */
bool unfinished_may_lie_at(uint64_t offset);
/* From this one write on, the disk shows no table. */
int unfinished_write(const struct medium *medium, const struct unfinished *mark);
/* The table that an update's mark hides. */
int unfinished_read_table(const struct medium *medium, struct table *out);
