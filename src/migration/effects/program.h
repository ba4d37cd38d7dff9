/* The copy of bootshift that a migrated system's units run. */
#pragma once

#include "bootshift/migration/pair.h"

#define HELPER_DIRECTORY "/usr/local/lib/bootshift"

/* Whether the disk has this very program, or needs none from here. */
bool program_is_in_place(const struct pair *pair, const struct system_disk *disk);
int program_install(const struct system_disk *disk);
int program_remove(const struct system_disk *disk);
/* Where the disk's record is of version 1, replaces the program that came with it. */
int program_replace_outdated(const struct pair *pair, const struct system_disk *disk);
/* The file that starts this program again. Free it. */
char *program_path(void);
