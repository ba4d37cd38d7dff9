/* What a copy holds, inode by inode. It is kept on the copy, and spares the next run from reading it. */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/fs/tree.h"
#include "copy/files/inode.h"

/* Items that begin with a 64-bit key, and never move. */
struct lookup {
    size_t item_size, count, slot_count;
    char **pages;
    uint32_t *slots;
};

void *lookup_find(const struct lookup *lookup, uint64_t key);
void *lookup_get(struct lookup *lookup, uint64_t key); /* adds it, zeroed, if need be */
void *lookup_at(const struct lookup *lookup, size_t index);

enum node_state {
    NODE_TOUCHED = 1,  /* we have changed it, so its `mark` is to be taken again */
    NODE_NEW = 2,      /* made in this run: no part of yesterday's files */
    NODE_EMPTY = 4,    /* and not filled yet */
    NODE_DEFERRED = 8, /* the journal holds changes to it */
    NODE_VISITED = 16, /* in this round */
    NODE_SEEN = 32,    /* on the target, before the first round */
    NODE_MARKED = 64,  /* after the last */
};

/* An inode of the target. 32 bytes, since there may be millions. */
struct node {
    uint64_t key;     /* the source's inode; for a directory, its place */
    uint64_t version; /* of the source's inode, as copied; 0 if it must be looked at again */
    uint64_t id;      /* 0 once it is forgotten */
    uint32_t generation;
    uint32_t mark : 24; /* of the target's inode, as we left it */
    uint32_t state : 8;
};

/* Directories belong to their places: a renamed one is made anew, and gets links to the same files. */
struct directory_node {
    struct node node;
    uint64_t source, entries_hash;
};

/* Where a directory of the source was last copied to. */
struct home {
    uint64_t source, place;
};

/* A file that others may share blocks with. */
struct sibling {
    uint64_t key, source, version, layout_hash;
};

/* Where a run of a file's bytes is stored. */
struct piece {
    uint64_t offset, size, address;
};

struct pieces {
    struct piece *items;
    size_t count;
};

struct large_file {
    uint64_t source;
    uint64_t chunk;
    size_t hash_count;
    uint64_t *hashes;      /* of the copy's chunks; 0 where unknown */
    struct extents data;   /* the rest of the copy is holes */
    struct pieces current; /* of the source: not written to since they were copied */
};

struct manifest {
    struct lookup files, directories, homes, siblings, large_files;
};

struct manifest manifest_new(void);
void manifest_free(struct manifest *manifest);
/* Appends the versions of the source's inodes, and frees the manifest as it goes. */
void manifest_into_versions(struct manifest *manifest, struct versions *out);
/* Returns 1, or 0 and leaves it empty where there is no sound one with that ID. */
int manifest_load(const char *path, uint64_t id, struct manifest *out);
int manifest_save(const struct manifest *manifest, const char *path, uint64_t id);

/* NULL where it is unknown or forgotten. */
void *node_find(const struct lookup *nodes, uint64_t key);
struct handle node_handle(const struct node *node);
void node_attach(struct node *node, struct handle target, unsigned state);
void large_file_forget(struct manifest *manifest, uint64_t source);

uint64_t hash_numbers(uint64_t a, uint64_t b); /* never 0 */
uint64_t place_key(uint64_t parent, const char *name);
#define MARK_SHIFT 40
uint32_t mark_of(const struct stat *found);

/* The copy of that inode of the source; NULL if the manifest has none. */
struct node *copied_node(const struct manifest *manifest, uint64_t source, bool is_directory);

/* A table's nodes in the order of their inodes on the target. It is valid until one of those changes. */
struct node_index {
    const struct lookup *nodes;
    uint32_t *order;
};

struct node_index node_index_new(const struct lookup *nodes);
struct node *node_index_find(const struct node_index *index, uint64_t id);
void node_index_free(struct node_index *index);
/* Adds their inodes on the target. */
void nodes_number(const struct lookup *nodes, struct extents *ids);
