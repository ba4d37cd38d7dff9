/* Changes to files, worked out first and written later. */
#pragma once

#include "bootshift/fs/volume.h"

/* A stage stores these numbers. */
enum edit_kind {
    EDIT_WRITE,
    EDIT_REMOVE,
    EDIT_MAKE_DIRECTORY,
    EDIT_MAKE_LINK,        /* to `content` */
    EDIT_RENAME,           /* to `content`, if `path` is there */
    EDIT_EXTEND_INITRAMFS, /* `content` is an archive for initramfs_extend(), under `tag` */
    EDIT_MOVE_SWAP,        /* to `content`, if `path` is there */
};

struct edit {
    enum edit_kind kind;
    unsigned partition;
    char *path; /* from the filesystem's top */
    struct text content;
    unsigned mode;     /* for a new file */
    const char *tag;   /* a string literal */
    char *description; /* one line, without the path: "root=PARTUUID=0a1b2c3d-02" */
};

struct edits {
    struct edit *items;
    size_t count;
};

/* The result is valid until the next addition. */
struct edit *edits_add(struct edits *edits, enum edit_kind kind, unsigned partition, const char *path,
                       const char *description_format, ...) PRINTF(5);
/* Drops those of partitions that the table lacks. */
void edits_confine(struct edits *edits, const struct table *table);
/* In order. Each file is replaced whole and flushed. */
int edits_apply(const struct edits *edits, struct volumes *volumes);
void edits_free(struct edits *edits);
