/* Directories whose files exist only in memory, and so are on no disk to be copied. */
#pragma once

#include "bootshift/base/text.h"

/* Appends the tmpfs and zram mounts, and overlays on them, below a system's root, as that system names them,
 * less the usual ones. */
void ram_mounts_below(const char *root, struct strings *out);
