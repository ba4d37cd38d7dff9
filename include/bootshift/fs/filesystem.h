/* What bootshift knows about each kind of filesystem, behind one interface. One source file a kind. */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/disk/loop.h"
#include "bootshift/disk/table.h"
#include "bootshift/fs/region.h"

#include <sys/stat.h>

/* A card reads this much in the time that it takes to start on another request. */
#define CHEAP_GAP 8192

#define SWAP_HEADER_SIZE 65536U /* the largest page */
bool swap_may_be_file(uint64_t owner, uint64_t size);
/* Whether a file that starts with these SWAP_HEADER_SIZE bytes is swap from end to end. */
bool swap_fills_file(const char *header, uint64_t size);

#define RESCUE_REMEDY "If the disk is failing, 'bootshift clone --rescue' copies what can still be read."

struct fs_reader {
    int (*read)(void *context, void *data, size_t size, uint64_t offset);
    void *context;
    uint64_t size;
};

/* Reads straight from the region, which must outlive the reader. */
struct fs_reader region_reader(const struct region *region);

struct fs_map {
    struct extents needed;
    struct extents zeroed;       /* in use, but empty: not read, and zeroed on the copy */
    struct extents inode_tables; /* their used parts; empty for a kind without find_idle() */
    size_t inode_size;
};

void fs_map_free(struct fs_map *map);

/* From its superblock. Each is 0 where that is not kept. */
struct fs_history {
    int64_t checked_at; /* the second of its last fsck */
    uint64_t progress;  /* rises as it is written to, and falls only if an earlier state is put back */
};

struct fs_facts {
    uint64_t size;     /* may be less than its partition's */
    uint64_t needed;   /* what a block copy reads */
    uint64_t data;     /* what its files take up */
    uint64_t unshared; /* what a copy of them takes up besides: snapshots share no inodes there */
    uint64_t file_count;
    uint64_t most_files;       /* from describe(); 0 where that is not fixed */
    struct fs_history history; /* from describe() */
    uint64_t largest_size;     /* that it can grow to; 0 for no limit */
    uint32_t unit;             /* its block, or FAT's sector */
    bool unclean;              /* not unmounted, or has errors: its record of used blocks cannot be trusted */
    bool fixed_uuid, fixed_size; /* its tools cannot change that in place */
    bool may_hold_unportable;    /* files that only a block copy can keep */
    bool is_unwritable;          /* no kernel mounts it for writing */
    bool may_be_unwritable;      /* it has features with which some kernels only read it */
    const char *compression;     /* the mount option with which its files would fit again; may be NULL */
};

/* The finishing of a block copy, on a target that has no table yet. */
struct fs_finish {
    struct region region;
    const struct fs_identity *was, *wanted;
    uint64_t grow_to; /* 0 to keep its size */
    bool copied_whole;
    bool was_mounted;
    bool repair; /* mend whatever is broken, rather than stop */
    struct notes *notes;
};

struct fs_make {
    struct region model; /* one of the same kind, whose features the new one gets; {0} for the usual ones */
    struct region region;
    const struct fs_identity *identity;
    const struct fs_facts *facts;
};

struct free_space {
    struct extents unused;
    /* The body of an empty journal, which may keep what it holds when the filesystem changes. */
    struct extents journal;
};

typedef int free_finder(const struct medium *medium, const struct partition *partition,
                        struct free_space *out);

/* Gets each inode that has a name. `found` has the number of its links, and what file_version() needs. */
typedef void inode_visitor(void *context, const struct stat *found, uint64_t generation);

/* The inodes that lie in those ranges of the device, and those with these numbers. Either may be NULL. */
struct inode_choice {
    struct extents *marks, *numbers;
};

/* A member is NULL where the kind cannot do that. */
struct filesystem {
    const char *package;
    const char *programs[6];
    size_t label_limit;
    uint64_t overhead, smallest_size; /* of a new, empty one */
    uint64_t smallest_grown;          /* it cannot be grown to less */
    uint64_t bytes_a_file;            /* that it takes besides what any filesystem does */
    const char *driver;               /* the kernel's module */
    uint32_t magic;                   /* as statfs() gives it */
    const char *gpt_type;             /* of its partition, unless that is Linux's usual one */
    /* The command that grows it, which takes its mount point or else its device. */
    const char *grow_mounted[5], *grow_unmounted;

    /* What it holds: one of these. */
    bool holds_tree;        /* owners, links and attributes: can be copied file by file, frozen and stamped */
    bool holds_plain_files; /* names, contents and times alone: fat_walk() lists them */
    bool holds_swap;        /* nothing worth copying */
    bool is_sealed_image;   /* a root that no kernel writes to */

    bool firmware_reads;
    bool ignores_case;
    bool has_short_serial;      /* in place of a UUID, and it may lack even that */
    bool needs_unique_uuid;     /* the kernel confuses two that share one, even unmounted */
    bool needs_own_sector;      /* it works only on a disk with the sector size that it was made for */
    bool check_grows_with_size; /* checking takes time even where it is empty */
    bool is_unchecked_at_boot;
    bool thaw_writes_block;
    bool counts_files;           /* statfs() says how many there are */
    bool has_fixed_inodes;       /* they can run out before the room does */
    bool has_wide_inodes;        /* its file handles have 64-bit numbers */
    bool has_inline_directories; /* such a one opens by its handle only while its name is in memory */
    bool has_subvolumes;
    bool has_projects;
    bool compresses;         /* by a mount option */
    bool never_overwrites;   /* changed data gets a new address, which is not the disk's */
    bool has_disk_addresses; /* once flushed, a file's bytes are on the disk where FIEMAP says */
    bool is_read_from_disk;  /* and a source's small files are quickest to read from there */
    bool flags_need_empty_file;

    /* Without it, the facts come from a mount. `live`: the kernel has it mounted for writing. */
    int (*survey)(const struct fs_reader *reader, bool live, struct fs_facts *out);
    /* Its size, by its superblock; and for a kind without survey(), what else that tells. */
    int (*describe)(const struct fs_reader *reader, struct fs_facts *out);
    /* For a kind without survey(): whether it is inconsistent or out of date until its log is replayed. */
    int (*needs_replay)(const struct region *region);
    /* Whether a mount may find writes that are only in its journal or log. */
    int (*has_logged_writes)(const struct region *region);
    /* For free_space_add(), but counting from the start of the partition. */
    free_finder *find_free;
    /* `settled`: nothing is writing to it, so that what is on the disk must add up. */
    int (*map)(const struct fs_reader *reader, bool settled, struct fs_map *out);
    /* Adds where the inodes of large files lie in this piece of an inode table, which came from `offset`. */
    void (*spot_large_files)(const struct fs_map *map, const char *table, size_t size, uint64_t offset,
                             struct extents *inodes);
    /* Adds the blocks of those files that nothing will ever read, and drops the files that have none. */
    void (*find_idle)(const struct fs_reader *reader, struct extents *inodes, struct extents *idle);
    /* Refuses one with a feature that the installed programs do not know. Writes nothing. */
    int (*check_tools)(const struct region *region);
    /* Sets file_count and unshared from its mounted top, where statfs() cannot tell them. */
    int (*measure)(const char *top, struct fs_facts *out);
    /* Gives an earlier copy the features that files may need and only the model has, or refuses one by name.
     * Without `writes` it returns whether there are any to give. */
    int (*match_features)(const struct region *model, const struct region *region, bool writes);
    int (*finish)(const struct fs_finish *request);
    int (*make)(const struct fs_make *request);
    /* Writes nothing. Faults where the filesystem's own checker objects. */
    int (*check)(const struct region *region);
    /* Whether files have lost data without any read failing. */
    int (*has_cut_files)(const struct region *region);
    /* Appends the paths of the files that have bytes in `ranges`. */
    int (*find_files)(const struct region *region, struct extents *ranges, struct strings *paths);
    /* Reads the inodes and directories of a mounted device into the kernel's cache, in disk order. */
    int (*warm)(const char *node);
    /* From its blocks. Returns 1, or 0 where a walk is quicker. */
    int (*read_inodes)(const struct fs_reader *reader, const struct inode_choice *choice,
                       inode_visitor *visit, void *context);
    /* Adds the numbers of all that read_inodes() would visit, without reading them. Returns as that does. */
    int (*number_inodes)(const struct fs_reader *reader, struct extents *numbers);
    /* From the kernel, which has it mounted at `top` and has flushed it. Returns false if that fails. */
    bool (*ask_inodes)(int top, uint64_t subvolume, inode_visitor *visit, void *context);
    /* As read_inodes(), for any of its kind. Leaves in the choice's `marks` what is to be asked about again.
     */
    int (*changed_inodes)(const struct fs_reader *reader, const struct inode_choice *choice,
                          inode_visitor *visit, void *context);
    /* Whether one began as a block copy of the other. */
    int (*are_twins)(const struct region *a, const struct region *b);
};

/* Only src/fs names these. Other layers ask what a kind can do. */
extern const struct filesystem filesystem_ext, filesystem_fat, filesystem_swap, filesystem_xfs,
    filesystem_btrfs, filesystem_f2fs;

/* By libblkid's name; NULL for a kind that bootshift cannot copy. */
const struct filesystem *filesystem_find(const char *type);
/* These two never give NULL: an unknown kind can do nothing. */
const struct filesystem *filesystem_kind(const char *type);
const struct filesystem *filesystem_by_magic(uint32_t magic);
/* "a LUKS volume", for a type that holds filesystems of its own; otherwise NULL. */
const char *filesystem_container_name(const char *type);
/* Whether it is put together with whatever else bears its UUID, as LVM and RAID are. */
bool filesystem_is_pooled(const char *type);
/* Whether --fs takes that name. */
bool filesystem_is_offered(const char *type);
int filesystem_require_programs(const struct filesystem *filesystem);
/* The smallest new filesystem of that kind that holds these files. */
uint64_t filesystem_room_for(const struct filesystem *filesystem, const struct fs_facts *facts);

/* All zeros where it cannot be read. */
struct fs_history filesystem_history(const struct medium *medium, const struct partition *partition);

/* Grows it to fill its partition. */
int filesystem_grow(const struct medium *medium, const struct partition *partition, struct notes *notes);

/* For match_features(). */
int refuse_feature(const char *name);

/* Runs `argv` with the node of a loop device over the region as its last argument. */
int region_run(const struct region *region, bool writes, const struct strings *argv);
int region_check(const struct region *region, const char *const *argv);
