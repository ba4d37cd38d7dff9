/* Whether the other disk has a file's very bytes, under the name that it would have there. */
#pragma once

#include "bootshift/fs/volume.h"
#include "bootshift/sync/sole_files.h"

#include <sys/stat.h>

/*
 * `other` may be NULL. Where it has not, the file's kind is set, and `twin` is what it has by that name, if
 * that is SOLE_CHANGED. A swap file counts as the same, whatever it holds.
 */
bool other_has_file(struct volume *own, struct volume *other, const char *other_path,
                    const struct stat *found, struct sole_file *file, struct stat *twin);
bool is_swap_file(struct volume *volume, const char *path, const struct stat *found);
