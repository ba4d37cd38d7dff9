/* What other commands have to know and to do when their disk is part of a migration. */
#pragma once

#include "bootshift/migration/pair.h"

/*
 * Before a disk is erased: refuses, giving the safe order, if a board still needs it to start.
 * `card_in_hand`, which may be NULL, is a card whose switch the caller undoes.
 */
int migration_check_unneeded(const struct settings *settings, const struct medium *disk,
                             const struct table *table, const struct table *card_in_hand);
/* Refuses the disk that a board has left, if that holds files which the other lacks. */
int migration_check_files(const struct settings *settings, const struct medium *disk,
                          const struct table *table, bool can_be_undone);
/* For the plan of the same: says which disk starts from then on, if that changes. */
void migration_note_erasure(const struct settings *settings, const struct medium *disk,
                            const struct table *table, struct notes *notes);
/* After it: the running system stops warning of the files that it held. `table` is the one that it had. */
int migration_forget_erased(const struct settings *settings, const struct table *table, struct notes *notes);
/* For `boot --order`: says which of the running migration's disks that order starts. */
void migration_note_order(const struct settings *settings, const char *order, struct notes *notes);

struct disk_role {
    unsigned root;   /* 0 unless on record */
    bool is_waiting; /* it is a drive that is due a catch-up, and may be hidden until then */
    int64_t instant; /* of its data, if the record knows better than its stamp; otherwise 0 */
};

/* For `verify DISK`: what the record says of it. Faults a root-only drive that its card does not start. */
int migration_check_disk(const struct settings *settings, const char *name, struct disk_role *out,
                         struct notes *notes);
