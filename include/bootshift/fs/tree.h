/* Walking a mounted filesystem's files. */
#pragma once

#include "bootshift/base/text.h"

#include <sys/stat.h>

enum {
    TREE_GO_ON,
    TREE_SKIP, /* do not enter this directory */
    TREE_STOP,
};

/* `path` starts with a slash, from the top. Returns one of the above, or a failure. */
typedef int tree_visitor(void *context, const char *path, const struct stat *found);

/* Returns 1 if the visitor stopped it. What vanishes meanwhile or cannot be read is passed over. */
int tree_walk(const char *top, bool enter_subvolumes, tree_visitor *visit, void *context);

/* The same with subvolumes, and the visitor gets a NULL `found` for what cannot be read. */
int tree_walk_all(const char *top, tree_visitor *visit, void *context);

/*
 * For a text that every user may read: the path as far as every user may list it, so "/root/..." for a file
 * in there. Free it.
 */
char *tree_public_path(const char *top, const char *path);

int64_t change_time(const struct stat *found); /* ctime, in nanoseconds */
/* Changes whenever the inode does, and is never 0. Manifests and baselines store it. */
uint64_t file_version(const struct stat *found);
