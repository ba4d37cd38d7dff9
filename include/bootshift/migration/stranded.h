/* Files that only one of a migration's disks holds: finding them, guarding them, and keeping them on record.
 */
#pragma once

#include "bootshift/migration/pair.h"
#include "bootshift/sync/compare.h"

/* With both disks loaded. What the migration itself has put on that side does not count. */
int stranded_list(struct pair *pair, enum side side, struct sole_files *out);
/* Refuses, naming them, if there are any. `loss` is a sentence on what would become of them. */
int stranded_guard(struct pair *pair, enum side side, const char *loss);
/*
 * On the running disk: brings the record's account of the other disk up to date, if that may have been used
 * and can be read. Returns whether the account has changed.
 */
int stranded_refresh(struct pair *pair);
