/* The subvolumes of a btrfs filesystem whose top level is mounted. */
#pragma once

#include "bootshift/base/text.h"

struct subvolume {
    char *path; /* from the top level; "" for the top level itself */
    bool read_only;
    bool is_default;
};

struct subvolumes {
    struct subvolume *items; /* parents before their children */
    size_t count;
};

int subvolumes_list(const char *top, struct subvolumes *out);
void subvolumes_free(struct subvolumes *subvolumes);
/* The default one's path. NULL where that is the top level, or btrfs-progs is not installed. */
int subvolumes_default(const char *top, char **path);
/* Gives the filesystem at `top` exactly these subvolumes, all writable. */
int subvolumes_mirror(const char *top, const struct subvolumes *model);
/* Once they are filled: sets which are read-only, and the default. */
int subvolumes_seal(const char *top, const struct subvolumes *model);
