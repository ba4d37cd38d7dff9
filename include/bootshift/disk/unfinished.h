/* The mark that stands in sector 0, in the table's place, while a target is being written. */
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
};

/* Returns 1, or 0 where the disk has no mark. */
int unfinished_read(const struct medium *medium, struct unfinished *out);
/* From this one write on, the disk shows no table. */
int unfinished_write(const struct medium *medium, const struct unfinished *mark);
/* The table that an update's mark hides. */
int unfinished_read_table(const struct medium *medium, struct table *out);
