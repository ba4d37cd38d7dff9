/* Keeping files that only a disk holds, where a copy onto it leaves them alone. */
#pragma once

#include "bootshift/fs/volume.h"

#define ASIDE_DIRECTORY "/bootshift-set-aside"

/* Moves the file under `directory` of its own filesystem, with its path. Only root can enter that. */
int set_aside(struct volume *volume, const char *directory, const char *path);
/* Copies there what has been written or made on that filesystem since. Appends the paths. */
int set_aside_copies_of_later(struct volume *volume, int64_t since, struct strings *paths);
