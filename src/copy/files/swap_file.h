/* Swap files: only the header matters, and the copy must have no holes. */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/probe/place.h"

#include <sys/stat.h>

bool swap_file_is(int fd, const struct stat *found);
/* Adds the device's ranges under the bodies of its active swap files. Swapping goes on during a freeze. */
int swap_file_add_active_bodies(const struct user *mount, struct extents *out);
