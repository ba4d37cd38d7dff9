/* Facts in, plan out: where each partition goes, how it is copied and what it is called. No I/O. */
#pragma once

#include "bootshift/base/guards.h"
#include "bootshift/copy/parts.h"
#include "bootshift/fs/filesystem.h"

struct plan_options {
    bool raw, keep_ids, no_grow;
    bool is_raw_implied; /* by keep_ids, and so not the user's to drop */
    bool encrypt;
    bool shrink;                   /* the target is an image, whose size follows from the plan */
    const char *label;             /* root's; NULL to keep it */
    bool excludes;                 /* some of root's files are to be left out */
    uint64_t root_size, boot_size; /* 0: automatic */
    guard_set allowed;
    unsigned grow;                   /* the partition that gets the new space; 0: automatic */
    const char *fs;                  /* the root's new type; NULL to keep it */
    char data_directory[256];        /* gets a partition of its own; may be empty */
    bool skips[PARTITION_LIMIT + 1]; /* by number */
};

struct partition_facts {
    struct fs_facts fs;
    bool live;                                   /* mounted for writing */
    bool traceable;                              /* the kernel can report its writes */
    bool label_in_use, uuid_in_use, name_in_use; /* the system boots or mounts by these */
    bool is_skipped, may_be_skipped;
    bool is_held;        /* by LVM, LUKS or RAID */
    bool meets_its_twin; /* its copy would be attached beside another of its UUID */
    /* In an outline. */
    bool follows_gap;
    const char *rebuilt_because;
    uint64_t shrunk_size; /* what --shrink gives it; 0 if it keeps its own */
};

/* The disk that a shared drive was moved from. */
struct card_layout {
    struct table table;
    unsigned root, boot;
};

struct plan_input {
    struct plan_options options;
    const struct table *source;
    struct partition_facts facts[PARTITION_LIMIT]; /* in step with source->items */
    unsigned root, boot;                           /* partition numbers; 0 where there is no system */
    unsigned data;                                 /* takes the new space instead of root; may be 0 */
    unsigned written;                              /* the same, and root keeps its other roles */
    struct shape shape;                            /* the source's */
    struct fs_facts root_part, data_part;          /* what each gets of a root that is copied in parts */
    const char *swap_directory;                    /* for a root that gets subvolumes; may be NULL */
    bool has_plain_home;
    bool source_table_sound;
    /* Gives the loader and the kind of table in the source's place; or NULL. */
    const struct card_layout *card;
    struct extents loader_sectors; /* those of that disk's first MiB that are neither zero nor its table */
    struct extents source_keys, target_keys; /* where each holds a board's own address and keys */
    uint64_t target_size;
    uint32_t target_sector_size;
    bool board_needs_mbr;
    struct luks new_volume;        /* for --encrypt: its cipher, and how it is unlocked */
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
    struct parts parts;
    unsigned data;          /* the partition that --data makes; may be 0 */
    struct table projected; /* `table`, as mapping_project() gives it */
    struct extents loader;  /* what is copied outside the partitions, to the same offsets */
    unsigned resizable;     /* the source's partition that takes up the slack; may be 0 */
    bool exact;             /* no byte of a filesystem changes, except to grow it */
    bool verbatim;          /* the table's own sectors are the source's too */
    uint64_t bytes;
    /* The target's, in step with the source's; 0 for one that stays behind. */
    unsigned numbers[PARTITION_LIMIT];
    /* Where either disk is shared. */
    bool is_rearranged;
    const char *needs_card_because; /* the firmware is not known to start the copy; or NULL */
};

/* Free `out` after a failure too. */
int plan_clone(const struct plan_input *input, struct plan *out, struct notes *notes);
void plan_free(struct plan *plan);

/* The source's partition that goes there, or a part of which does; NULL for none. */
const struct partition *plan_source_of(const struct plan_input *input, const struct plan *plan,
                                       const struct partition *to);

/* The last partition that an earlier --data made, of those that are copied; 0 for none. */
unsigned plan_find_data_branch(const struct plan_input *input);
/* The number of the partition that takes up the slack; 0 if none can. */
unsigned plan_choose_resizable(const struct plan_input *input);
/* The one that --shrink cuts down, and that grows again: the partition from --data, or else the resizable
 * one. */
unsigned plan_choose_shrunk(const struct plan_input *input);
/* The size of that partition in a shrunk image: its files, and room to boot in. */
uint64_t plan_shrunk_size(const char *type, const struct fs_facts *facts);
/* The options to drop, for a copy that is not made sector by sector. */
const char *plan_raw_options(const struct plan_input *input);
/* Gives the refusal of an update that does not fit its remedy. `from` is the partition to blame. */
int plan_advise_on_room(const struct plan_input *input, const struct partition *from, int status);
/* Gives a mapping that has its transfers its two shapes. `data` is the partition for --data, or NULL. */
void plan_shapes(const struct plan_input *input, const struct partition *data, struct mapping *mapping);
/* Why a shared source's copy cannot start as that card does; NULL if it can. `earlier` is for an update. */
const char *plan_why_unlike_card(const struct plan_input *input, const struct card_layout *card,
                                 const struct table *earlier);
/* Of the disk whose boot loader the copy gets. */
const struct table *plan_loader_table(const struct plan_input *input);

/* For the files of src/clone/plan. */
uint64_t plan_first_start(const struct table *table);
/* Gives a stand-in for the source the card's kind of table, its flags, and room for its loader. */
void plan_model_on_card(const struct card_layout *card, struct table *table);
/* The type for a partition that comes from the other kind of table. */
const char *plan_type_in(enum table_kind kind, const struct partition *partition);
const struct partition_facts *facts_of(const struct plan_input *input, unsigned number);
/* Why that partition cannot be copied by blocks at any size; NULL if it can. */
const char *plan_forces_files(const struct plan_input *input, const struct plan *plan,
                              const struct partition *from);
/* Why the options have the root copied in parts; NULL if they do not. */
const char *plan_splits_root(const struct plan_input *input);
/* Lays a new copy out, and sets plan->numbers and plan->data. */
int plan_outline(const struct plan_input *input, struct plan *plan, struct notes *notes);
/* With what would make up for `missing` bytes. `least` has the smallest sizes, in step with the source. */
int plan_refuse_shortfall(const struct plan_input *input, const uint64_t *least, uint64_t missing);
int plan_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes);
/* In place of plan_geometry(), where either disk is shared. */
int plan_beside_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes);
void plan_beside_identities(const struct plan_input *input, struct plan *plan);
const char *plan_gpt_type(const struct partition *partition);
/* The LUKS header that its copy has before the filesystem, and how much of that the source lacks. */
uint64_t plan_header_size(const struct plan_input *input, const struct partition *from);
uint64_t plan_added_header(const struct plan_input *input, const struct partition *from);
int plan_encryption(const struct plan_input *input, struct plan *plan, struct notes *notes);
int plan_identities(const struct plan_input *input, struct plan *plan);
void plan_convert_to_gpt(struct table *table);
void plan_follow_hybrid(const struct table *source, struct table *target);
