/* All that an inode has besides its content. */
#pragma once

#include "copy/files/inode.h"

/* Followed by the extended attributes, each as its name, a NUL, 4 bytes of size and the value. */
struct attributes {
    int64_t times[2][2]; /* access and modification: seconds, nanoseconds */
    uint32_t mode, owner, group;
    uint32_t flags; /* chattr's */
    uint32_t project, xfs_flags, extent_size, cow_extent_size;
    uint32_t is_read_only, is_default; /* of a subvolume */
};

/* All of these return -1 and set errno. `fd` is from handle_open_as_fits(). */
int attributes_read(const struct tree *tree, uint64_t id, int fd, const struct stat *found, struct text *out);
/* Leaves what every kind of filesystem can keep. */
void attributes_make_common(struct text *attributes);
/* The flags alone, some of which only an empty file takes. */
int attributes_set_flags(const struct tree *tree, int fd, const struct attributes *wanted);
/* Everything that differs, but for what would bar further changes: the locks, and a subvolume's state. */
int attributes_set(const struct tree *tree, int fd, const struct stat *found, const void *data, size_t size);

#define LOCK_FLAGS (FS_IMMUTABLE_FL | FS_APPEND_FL)

uint32_t flags_of(int fd); /* 0 where there are none */
int flags_change(int fd, uint32_t mask, uint32_t wanted);
/* Refuses, by name, a file with flags that no copy of it could have. */
int flags_check_portable(uint32_t flags, const char *path);
