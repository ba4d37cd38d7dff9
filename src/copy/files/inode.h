/* Reaching files by their inodes: that outlasts a rename, knows no limit on paths, and follows no link. */
#pragma once

#include "bootshift/base/text.h"
#include "bootshift/fs/filesystem.h"

#include <sys/stat.h>

/* Stored in manifests and journals, which a computer of another word size may read. */
struct handle {
    uint64_t id; /* the inode's number, and on btrfs its subvolume's; 0 for none */
    uint64_t generation;
};

/* A mounted filesystem. */
struct tree {
    int fd;
    const char *path, *name; /* where it is mounted, and its disk */
    const struct filesystem *kind;
    struct handle top;
};

int tree_open(const char *path, const char *name, struct tree *out);
void tree_close(struct tree *tree);
int tree_flush(const struct tree *tree);

/*
 * These return -1 and set errno, as system calls do. An empty `name` stands for `directory` itself.
 * Never open a number that was not seen in use: ext4 takes an inode that was never initialised for damage.
 */
int handle_at(int directory, const char *name, struct handle *out);
int handle_open(const struct tree *tree, struct handle handle, int flags);
int handle_stat(const struct tree *tree, struct handle handle, struct stat *out);
/* For reading, or with O_PATH where it is neither a regular file nor a directory. */
int handle_open_as_fits(const struct tree *tree, struct handle handle, struct stat *out);

/*
 * These open a directory for reading. The kernel reports any trouble with a handle as ESTALE, and cannot open
 * an inline directory whose name has left memory. So one then follows its path, and the other searches for
 * it.
 */
int directory_open(const struct tree *tree, struct handle handle, const char *path);
int directory_find(const struct tree *tree, struct handle handle);

bool handle_equal(struct handle a, struct handle b);
bool errno_is_gone(void);
uint64_t id_subvolume(const struct tree *tree, uint64_t id); /* 0 but on btrfs */
/* Returns 0 where the numbers are too large. */
uint64_t id_of(const struct tree *tree, uint64_t subvolume, uint64_t inode);
uint64_t id_inode(const struct tree *tree, uint64_t id);
bool id_is_subvolume(const struct tree *tree, uint64_t id);
/* The empty directory that a snapshot shows for a nested subvolume. It cannot be opened by its handle. */
bool id_is_stub(const struct tree *tree, uint64_t id);

struct entry {
    char *name;
    struct handle handle; /* as read, without its generation */
    bool is_directory;
};

struct entries {
    struct entry *items;
    size_t count;
};

/* Sorted by name. Returns -1 and sets errno. */
int entries_read(const struct tree *tree, struct handle directory, int fd, struct entries *out);
void entries_sort(struct entries *entries);
struct entry *entries_find(const struct entries *entries, const char *name);
void entries_free(struct entries *entries);

#define DEPTH_LIMIT 4096
int check_depth(const struct tree *tree, unsigned depth, const char *path);

struct visit {
    const char *path; /* from the top, which is "" */
    const char *name;
    int directory;
    struct handle parent;
    uint64_t id;
    struct stat found;
};

/*
 * Visits everything below the top. A visitor returns 1 to keep out of a directory. What vanishes is passed
 * over, and with `lenient` also what cannot be read.
 */
int inodes_walk(const struct tree *tree, bool lenient,
                int (*visitor)(void *context, const struct visit *visit), void *context);
/* The same below that directory, which lies at `path`. */
int inodes_walk_below(const struct tree *tree, struct handle directory, const char *path, bool lenient,
                      int (*visitor)(void *context, const struct visit *visit), void *context);
/* Returns 1, or 0 if it is missing. Refuses anything else on the way than a directory. */
int directory_reach(const struct tree *tree, const char *path, struct handle *out);
/* For messages: these walk the tree to find the paths of those inodes, readable or not. */
void inodes_name(const struct tree *tree, struct extents *ids, struct strings *paths);
char *inode_name(const struct tree *tree, uint64_t id);
