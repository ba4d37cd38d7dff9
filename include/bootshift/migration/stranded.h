/* Files that only one of a migration's disks holds: finding them, guarding them, and keeping them on record.
 */
#pragma once

#include "bootshift/migration/pair.h"
#include "bootshift/sync/admit.h"
#include "bootshift/sync/compare.h"

/* With both disks loaded. What the migration itself has put on that side does not count. */
int stranded_list(struct pair *pair, enum side side, bool with_deleted, struct sole_files *out);
/* Whether that side may be given the other's files, or for SYNC_REPLACE be erased. */
int stranded_admit(struct pair *pair, enum side side, enum sync_kind kind);
/* Before a catch-up, on a drive that is open for writing. Appends "partition 2: /etc/motd" for each file. */
int stranded_set_aside(struct pair *pair, bool is_half_copied, struct strings *files);
/*
 * On the running disk: brings the record's account of the other disk up to date, if that may have been used
 * and can be read. Returns whether the account has changed.
 */
int stranded_refresh(struct pair *pair);
