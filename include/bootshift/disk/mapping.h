/* Which volume goes where, and how. Once that has been said, nothing pairs two disks' partitions by number.
 */
#pragma once

#include "bootshift/disk/shape.h"

enum volume_role {
    VOLUME_DATA,
    VOLUME_BOOT,
    VOLUME_ROOT,
};

enum copy_method {
    METHOD_NONE, /* what is there stays */
    METHOD_BLOCKS,
    METHOD_WHOLE,
    METHOD_FILES,
    METHOD_SWAP,
};

const char *copy_method_name(enum copy_method method);

struct transfer {
    enum volume_role role;
    enum copy_method method;
    struct volume_name from, to;
};

void transfer_print_how(enum volume_role role, enum copy_method method, json_object *object);
void transfer_parse_how(json_object *object, enum volume_role *role, enum copy_method *method);

/* {0} is empty. A partition that is in no transfer has no counterpart, unless it is a branch. */
struct mapping {
    struct transfer *items;
    size_t count;
    struct shape from, to;
};

void mapping_free(struct mapping *mapping);
/* The result is valid until the next addition. */
struct transfer *mapping_add(struct mapping *mapping, const struct partition *from,
                             const struct partition *to);
/* Appends its transfers, or with `reversed` those of the way back. */
void mapping_copy(const struct mapping *mapping, bool reversed, struct mapping *out);
/* NULL where there is none. */
struct transfer *mapping_from(const struct mapping *mapping, unsigned source_partition);
struct transfer *mapping_to(const struct mapping *mapping, unsigned target_partition);
/* 0 where there is none. */
unsigned mapping_target(const struct mapping *mapping, unsigned source_partition);
unsigned mapping_source(const struct mapping *mapping, unsigned target_partition);
/* Finds a stored mapping's volumes in the tables as they are now, and drops those that are gone. */
void mapping_locate(struct mapping *mapping, const struct table *source, const struct table *target);
/*
 * The target's table with the source's numbers, in the same order: for what has read the source's files, and
 * thinks in those. A partition without a counterpart gets a number that the source does not use.
 */
void mapping_project(const struct mapping *mapping, const struct table *source, const struct table *target,
                     struct table *out);

void mapping_print(const struct mapping *mapping, json_object *parent);
void mapping_parse(json_object *parent, struct mapping *out);
