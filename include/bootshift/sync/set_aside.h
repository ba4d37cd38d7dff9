/* Keeping files that only a disk holds, where a copy onto it leaves them alone. */
#pragma once

#include "bootshift/fs/volume.h"

/* Moves the file under `directory` of its own filesystem, with its path. Only root can enter that. */
int set_aside(struct volume *volume, const char *directory, const char *path);
