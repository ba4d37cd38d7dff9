/*
 * SELinux labels for new files on a disk, where the kernel would give none, or another system's.
 * `top` is the directory of the filesystem's top, and `path` starts there and leads through no link.
 */
#pragma once

#include "bootshift/base/held_name.h"

/*
 * The label for a file of that type (S_IFREG...), by the file_contexts of the system on that filesystem.
 * Where they say nothing, as on a separate /boot, it is the parent's. NULL if the parent has none.
 */
int label_choose(const char *top, const char *path, mode_t type, char **label);
/* Gives the file that label. Unless `is_new`, one that has a label keeps it. */
int label_apply(const char *top, const char *path, bool is_new);
