/*
 * A name in a directory that is held open. Root works through one wherever another user may write, since
 * that user can change what a path means at any moment.
 *
 * "Another user" is anyone but root, this process's user, and the user who ran sudo.
 */
#pragma once

#include "bootshift/base/text.h"

#include <sys/stat.h>

/* {0} is a closed one. */
struct held_name {
    int directory; /* O_PATH */
    char *name;
    char *path;          /* as it was given, for messages */
    bool is_kernel_link; /* such as /proc/self/fd/3, which only the kernel can follow */
};

/*
 * Follows the links in `path`, but refuses another user's link to something that is not that user's. The
 * last name need not exist. Returns 1, or 0 with errno set if a directory on the way is missing.
 */
int name_find(const char *path, struct held_name *out);
/* The same under the directory `top`, where a link on the way counts as a missing directory. */
int name_find_beneath(const char *top, const char *path, struct held_name *out);
/* The entry whose name is this one's and `suffix`. */
int name_beside(const struct held_name *entry, const char *suffix, struct held_name *out);
void name_close(struct held_name *entry);

/* As open() and lstat(), with errno. A link that has appeared since is not followed. New files are private.
 */
int name_open(const struct held_name *entry, int flags);
int name_examine(const struct held_name *entry, struct stat *out);
/* For calls that take only a path. It leads through the held directory: do not follow its last name. */
char *name_as_path(const struct held_name *entry);

/* name_find() and name_open() in one. Returns the descriptor, or an error. */
int path_open(const char *path, int flags);

bool is_another_user(uid_t user);
/* Whether another user may add and replace names in it. */
bool directory_is_shared(int directory);
