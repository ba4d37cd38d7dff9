/* The bytes of a disk that its filesystems do not need. */
#pragma once

#include "bootshift/fs/filesystem.h"

void free_space_release(struct free_space *space);

/*
 * Adds those of an unmounted partition, whose journal has been replayed. Adds nothing for a kind that cannot
 * tell, and fails for a filesystem whose own account cannot be trusted. Writes nothing.
 */
int free_space_add(const struct medium *medium, const struct partition *partition, struct free_space *space);
