/* Writing a record to a disk, with the two files that are made from it. */
#pragma once

#include "bootshift/migration/pair.h"

#define ROLE_CURRENT "current\n"

/* With that side's copy of the state, as the world has it. Also to a --state-dir that was named. */
int store_record(struct pair *pair, enum side side);
int store_write(const struct system_disk *disk, const struct record *record, enum side side);
