/* Listing a FAT's files from its sectors, which takes no mount and no program. */
#pragma once

#include "bootshift/fs/filesystem.h"

struct fat_entry {
    const char *path; /* UTF-8, from the top */
    uint64_t size;
    int64_t modified; /* seconds since 1970, as if its time zone were UTC */
    /* Of its name in any letter case, and its content or else its size and time. A faithful copy has the
     * same. */
    uint64_t version;
    bool is_directory;
    bool is_unread;           /* its version goes by its time */
    uint64_t untouched_place; /* a hash of where such a file lies, if none of that is `written`; else 0 */
};

typedef int fat_visitor(void *context, const struct fat_entry *file);

/* Visits no directories. Faults a damaged chain, and refuses nesting past 128 levels. */
int fat_walk(const struct fs_reader *reader, fat_visitor *visit, void *context);
/* The same, but it reads no file, and so its versions are of no use. */
int fat_walk_names(const struct fs_reader *reader, fat_visitor *visit, void *context);

/* With its directories, each just before what is in it. {0} is empty. */
struct fat_tree {
    struct fat_entry *items;
    size_t count;
    uint64_t cluster; /* in bytes */
};

/* `written`, which may be NULL, has ranges of the partition. */
int fat_list(const struct fs_reader *reader, struct extents *written, struct fat_tree *out);
const struct fat_entry *fat_tree_find(const struct fat_tree *tree, const char *path);
void fat_tree_free(struct fat_tree *tree);
/* Of a file's content, or of the names and contents in a directory. Returns 1, or 0 if there is no such path.
 */
int fat_hash(const struct fs_reader *reader, const char *path, uint64_t *hash);
/* Whether the path is one of these, which may be NULL, or lies under one, in any letter case. */
bool fat_paths_cover(const struct strings *paths, const char *path);
