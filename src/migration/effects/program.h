/* The copy of bootshift that a migrated system's units run. */
#pragma once

#include "bootshift/migration/pair.h"

#define HELPER_DIRECTORY "/usr/local/lib/bootshift"
#define HELPER_DIRECTORY_ON_ROOT "/usr/lib/bootshift-helpers"

/* The second where /usr/local is a mount of its own, since that is gone when the last catch-up runs. */
const char *helper_directory(const struct boot_chain *chain);
bool program_has_copy(const struct system_disk *disk);
/* About how many bytes program_install() would write. */
uint64_t program_size(const struct system_disk *disk);
/* Whether the disk has this very program, or needs none from here. */
bool program_is_in_place(const struct pair *pair, const struct system_disk *disk);
int program_install(const struct system_disk *disk);
int program_remove(const struct system_disk *disk);
/* Where the disk's record is of version 1, replaces the program that came with it. */
int program_replace_outdated(const struct pair *pair, const struct system_disk *disk);
