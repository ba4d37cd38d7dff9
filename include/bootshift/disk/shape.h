/* Where a disk keeps the root's files, and which of its partitions another disk does without. */
#pragma once

#include "bootshift/disk/volume_name.h"

#define BRANCH_LIMIT 64

/* A directory of the root's files that is mounted by itself: "/", a subvolume, or a partition from --data. */
struct branch {
    char directory[256];
    char options[256];         /* fstab's, once the disk has been seen with them */
    struct volume_name volume; /* its partition is 0 where that is gone */
};

/* {0} is one of which nothing is known. */
struct shape {
    struct {
        struct branch *items;
        size_t count;
    } branches;
    struct {
        struct volume_name *items;
        size_t count;
    } left_off;
};

void shape_free(struct shape *shape);
void shape_copy(const struct shape *shape, struct shape *out);
/* Replaces any at that directory. The result is valid until the next change. */
struct branch *shape_set(struct shape *shape, const char *directory, struct volume_name volume);
/* NULL where there is none. */
const struct branch *shape_find(const struct shape *shape, const char *directory);
/* The branch that has a partition to itself, if that is one. */
const struct branch *shape_branch_on(const struct shape *shape, unsigned partition);
bool shape_leaves_off(const struct shape *shape, unsigned partition);
/* As volume_name_locate(). */
void shape_locate(struct shape *shape, const struct table *table);

void shape_print(const struct shape *shape, json_object *object);
void shape_parse(json_object *object, struct shape *out);
