/*
 * Where a disk's system came from. Every copy keeps the list of the disks before it, and each volume keeps
 * the ID that it had on the first. So any two copies are known to be of one system, and which volume is
 * which.
 */
#pragma once

#include "bootshift/copy/baseline.h"
#include "bootshift/disk/mapping.h"

struct named_volume {
    char id[48];
    enum volume_role role;
    enum copy_method method; /* by which this disk got it */
    struct volume_name name;
};

struct ancestor {
    char disk[40];           /* its table's ID */
    int64_t instant;         /* at which it was copied, in nanoseconds since 1970; 0 for an original */
    int64_t age;             /* the instant of its data: an earlier one, if that came from an image */
    bool is_linked;          /* the disk before it in the list was copied from it */
    struct strings left_out; /* the patterns of what that one did not get */
    struct strings skipped;  /* the IDs of the volumes that it was made without */
    struct shape shape;      /* its branches, as it was last given them */
    struct named_volume *items;
    size_t count;
};

const struct named_volume *ancestor_find(const struct ancestor *disk, const struct volume_name *name);

/* The disk itself comes first, then the one that it was copied from. {0} is empty. */
struct lineage {
    bool is_of_second_board; /* the last in the list was made with --hostname, and began it anew */
    struct ancestor *items;
    size_t count;
};

void lineage_free(struct lineage *lineage);
/* An original, and a copy by release 0.1, have no list: they get one of themselves alone. */
int lineage_read(const struct open_disk *disk, struct lineage *out);
void lineage_of_original(const struct table *table, struct lineage *out);

enum kinship {
    KINSHIP_NONE,
    KINSHIP_OTHER_BOARD, /* copied from one another, but each is a board's own */
    KINSHIP_SAME_SYSTEM,
};

/* Pure. Unless they are strangers, `out`, which may be NULL, pairs their volumes, and gets their shapes. */
enum kinship lineage_pair(const struct lineage *source, const struct lineage *target, struct mapping *out);
/* Pure, and by their IDs alone. */
bool lineage_is_made_from(const struct lineage *copy, const struct lineage *source);
/* As lineage_pair(), with the shapes as they are now. It minds the two systems' machine IDs, where both have
 * one. */
enum kinship lineage_pair_disks(const struct lineage *source, const struct open_disk *source_disk,
                                const struct lineage *target, const struct open_disk *target_disk,
                                struct mapping *out);

/* A filesystem that held a volume's files, on a disk that it came from. */
struct predecessor {
    const char *key;                /* as baseline_key() gives it */
    size_t step;                    /* that disk's place in the lineage */
    int64_t left;                   /* the instant at which it was copied */
    bool is_merged;                 /* it held only one directory of them */
    const struct strings *left_out; /* the patterns of what that copy did not get; may be NULL */
};

/* The latest first. They point into the lineage. */
struct predecessors {
    struct predecessor *items;
    size_t count;
};

void lineage_list_predecessors(const struct lineage *lineage, unsigned partition, struct predecessors *out);
void predecessors_free(struct predecessors *predecessors);
/* In seconds. `stamped`, unless the disk's data is known to be older. */
int64_t lineage_age(const struct open_disk *disk, int64_t stamped);

struct descent {
    const struct lineage *source;
    const struct mapping *mapping;
    int64_t instant;
    bool is_from_image, is_second_board;
    const struct strings *left_out; /* may be NULL */
};

/* Pure: the lineage that such a copy has. */
void lineage_descend(const struct descent *descent, const char *disk, struct lineage *out);
void lineage_print(const struct lineage *lineage, json_object *object);
void lineage_parse(json_object *object, struct lineage *out);
/* On the root, or else the first filesystem that was copied. A disk with neither, or no room, keeps none. */
int lineage_write(const struct open_disk *disk, const struct lineage *lineage);
/* A copy must know which files its source has had from other disks. */
int lineage_inherit_baselines(const struct lineage *of_source, const struct open_disk *source,
                              const struct open_disk *target, const struct mapping *mapping);
