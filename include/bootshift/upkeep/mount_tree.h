/* Putting a disk's filesystems together under a directory, as its own system does. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/upkeep/mount_holder.h"

/* Refuses what is not a directory, and one that is a mount point already. Free *real. */
int mount_tree_check(const char *directory, char **real);
/* Only the root has to succeed. Any other mount that does not gets its `problem`. */
int mount_tree_make(struct mount_holder *holder, const char *directory);
