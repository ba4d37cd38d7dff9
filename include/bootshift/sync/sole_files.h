/* Files that only one disk holds. */
#pragma once

#include "bootshift/base/text.h"

/* Past this many, files are counted and no longer named. */
#define SOLE_FILES_LIMIT 100000

enum sole_kind {
    SOLE_NEW,     /* the other disk has nothing by that name */
    SOLE_CHANGED, /* it has something else */
    SOLE_UNREADABLE,
    SOLE_DELETED, /* the other disk has had it; only on request */
};

struct sole_file {
    unsigned partition;
    char *path; /* from its filesystem's top */
    enum sole_kind kind;
    uint64_t size;
};

struct file_count {
    uint64_t files, bytes;
};

/* Whether the deletion of so many is worth asking about. */
bool file_count_is_large(const struct file_count *count);

struct sole_files {
    struct sole_file *items; /* by partition and path */
    size_t count;
    uint64_t total, bytes, digest;
    /* A few for a message, the likeliest to matter first: in full, and as every user may see them. */
    struct strings examples, public_examples;
    /* On request: all of the disk's files, and those that the other disk has had and deleted. */
    struct file_count all, deleted;
    char deleted_example[256];
};

void sole_files_free(struct sole_files *files);
const char *sole_kind_name(enum sole_kind kind);
/* "3 files, such as /home/pi/a.jpg, /srv/b". Free it. */
char *sole_files_describe(const struct sole_files *files, bool is_public);

/* For the files of src/sync: building the list. */

struct example {
    unsigned rank; /* the lowest comes first */
    char *full, *public;
};

struct sole_list {
    struct sole_files *files;
    struct example examples[3];
};

/*
 * `top` is where its filesystem is mounted, or NULL for a FAT. `root` is the part of its path before the
 * system's /, or NULL where that is on another partition.
 */
void sole_list_add(struct sole_list *list, struct sole_file file, uint64_t version, const char *top,
                   const char *root);
void sole_list_finish(struct sole_list *list);
