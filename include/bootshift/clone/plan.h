/* Facts in, plan out: where each partition goes, how it is copied and what it is called. No I/O. */
#pragma once

#include "bootshift/base/guards.h"
#include "bootshift/disk/mapping.h"
#include "bootshift/fs/filesystem.h"

struct plan_options {
    bool raw, keep_ids, no_grow;
    bool shrink;                   /* the target is an image, whose size follows from the plan */
    const char *label;             /* root's; NULL to keep it */
    bool excludes;                 /* some of root's files are to be left out */
    uint64_t root_size, boot_size; /* 0: automatic */
    guard_set allowed;
};

struct partition_facts {
    struct fs_facts fs;
    bool live;                                   /* mounted for writing */
    bool traceable;                              /* the kernel can report its writes */
    bool label_in_use, uuid_in_use, name_in_use; /* the system boots or mounts by these */
};

struct plan_input {
    struct plan_options options;
    const struct table *source;
    struct partition_facts facts[PARTITION_LIMIT]; /* in step with source->items */
    unsigned root, boot;                           /* partition numbers; 0 where there is no system */
    unsigned data;                                 /* takes the new space instead of root; may be 0 */
    bool source_table_sound;
    struct extents loader_sectors; /* those of the source's first MiB that are neither zero nor its table */
    struct extents source_keys, target_keys; /* where each holds a board's own address and keys */
    uint64_t target_size;
    uint32_t target_sector_size;
    bool board_needs_mbr;
    const struct table *earlier;   /* for an update: the target's table, which stays */
    const struct mapping *pairing; /* and which of its volumes is which of the source's */
    const struct table *host; /* for a copy beside kept partitions: the target's table; its own ones go */
    unsigned host_partition;  /* the one that takes root; 0 for the free space */
    const char *subvolume;    /* the root's; may be NULL */
    uint64_t seed;            /* of the new disk ID, from which all other IDs follow */
};

struct step {
    enum copy_method method;
    const char *reason; /* for the plan; NULL for the usual way */
    bool reuse;         /* the target's filesystem stays, and is brought up to date */
    uint64_t grow_to;   /* after a block copy; 0 to keep its size */
    uint64_t bytes;     /* to be read */
};

struct plan {
    struct table table;                 /* the target's, with the new IDs */
    struct step steps[PARTITION_LIMIT]; /* in step with table.items */
    struct mapping mapping;
    struct table projected; /* `table`, as mapping_project() gives it */
    struct extents loader;  /* what is copied outside the partitions, to the same offsets */
    unsigned resizable;     /* the source's partition that takes up the slack; may be 0 */
    bool exact;             /* no byte of a filesystem changes, except to grow it */
    bool verbatim;          /* the table's own sectors are the source's too */
    uint64_t bytes;
    /* Where either disk is shared. */
    bool is_rearranged;
    unsigned
        numbers[PARTITION_LIMIT];   /* the target's, in step with the source's; 0 for one that stays behind */
    const char *needs_card_because; /* the firmware is not known to start the copy; or NULL */
};

/* Free `out` after a failure too. */
int plan_clone(const struct plan_input *input, struct plan *out, struct notes *notes);
void plan_free(struct plan *plan);

/* The source's partition that goes there; NULL for none. */
const struct partition *plan_source_of(const struct plan_input *input, const struct plan *plan,
                                       const struct partition *to);

/* The number of the partition that takes up the slack; 0 if none can. */
unsigned plan_choose_resizable(const struct plan_input *input);
/* The size of that partition in a shrunk image: its files, and room to boot in. */
uint64_t plan_shrunk_size(const struct plan_input *input, const struct partition *from);

/* For the files of src/clone/plan. */
const struct partition_facts *facts_of(const struct plan_input *input, unsigned number);
/* Why that partition cannot be copied by blocks at any size; NULL if it can. */
const char *plan_forces_files(const struct plan_input *input, const struct plan *plan,
                              const struct partition *from);
int plan_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes);
/* In place of plan_geometry(), where either disk is shared. */
int plan_beside_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes);
void plan_beside_identities(const struct plan_input *input, struct plan *plan);
const char *plan_gpt_type(const struct partition *partition);
int plan_identities(const struct plan_input *input, struct plan *plan);
void plan_convert_to_gpt(struct table *table);
void plan_follow_hybrid(const struct table *source, struct table *target);
