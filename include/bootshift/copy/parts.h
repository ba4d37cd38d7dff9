/*
 * Where two disks keep the root's files differently, those are copied in parts: each a directory of the
 * source that goes to a directory of the target. No I/O.
 */
#pragma once

#include "bootshift/disk/mapping.h"

#define SNAPSHOTS_NAME "/.snapshots" /* snapper's */

/* A directory over which the source mounts a branch. What lies beneath that has no place on the target. */
struct cover {
    char directory[256]; /* as the system calls it */
    char *hole;
};

struct part {
    char *directory; /* as the system calls it. NULL, and all else empty, for a whole filesystem */
    unsigned from, to;
    char *from_path, *to_path; /* from their filesystems' tops, which are "" */
    bool makes_subvolume;      /* `to_path` is one */
    bool converts;             /* the two roots are of different kinds */
    char key[16];              /* ends the names of its files of state: "" for a filesystem's first part */
    /* These start at those two paths. */
    struct strings holes;        /* what is another part's, or nobody's */
    struct strings mount_points; /* the holes in which the target mounts something */
    struct {
        struct cover *items;
        size_t count;
    } covers;
};

struct parts {
    struct part *items;
    size_t count;
};

void part_copy(const struct part *part, struct part *out);
void part_free(struct part *part);
void parts_free(struct parts *parts);

/* Whether the two roots are filesystems of different kinds. */
bool mapping_converts(const struct mapping *mapping);
/* Whether that branch, of either shape, has no equal on the other disk. */
bool mapping_moves_branch(const struct mapping *mapping, const struct branch *branch);
/* From the top down. There are none where the root's filesystem goes to its counterpart whole. */
void parts_find(const struct mapping *mapping, struct parts *out);
bool parts_read(const struct parts *parts, unsigned source_partition);
bool parts_write(const struct parts *parts, unsigned target_partition);

/* The part that holds that path of the source's partition, or with `on_target` the target's. May be NULL. */
const struct part *parts_holding(const struct parts *parts, bool on_target, unsigned partition,
                                 const char *path);
/* The directory that bears its origin, where the target is mounted at `top`. Free it. */
char *part_origin_place(const struct part *part, const char *top);
/* What the other disk calls it. Free it. */
char *part_translate(const struct part *part, bool on_target, const char *path);
/*
 * Where a file of the source lies on the target, by its part or else by its transfer. Returns the partition,
 * or 0 for none. Free *there.
 */
unsigned mapping_follow(const struct mapping *mapping, unsigned partition, const char *path, char **there);
