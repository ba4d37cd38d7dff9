/* The disks that this machine has, by the names that /sys gives them. Follows --sysroot. */
#pragma once

#include "bootshift/disk/table.h"

/* False where the disk cannot be read. */
bool attached_table(const char *name, struct table *out);
