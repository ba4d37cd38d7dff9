/*
 * Making one filesystem's files equal to another's, in rounds. A round looks at every inode, or at those that
 * may have changed, and copies what the manifest does not show to be there. One that ran while the source
 * stood still leaves a copy of that instant.
 */
#pragma once

#include "bootshift/base/units.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/copy/partition.h"
#include "bootshift/copy/selection.h"
#include "copy/files/manifest.h"
#include "copy/files/target.h"

/* Past this many changed inodes a walk is quicker: each costs what several do there. */
#define CHANGED_SHARE 8
#define CHANGED_ALLOWANCE 1024

struct queued_file {
    struct handle source;
    uint64_t address; /* on the source's disk; 0 if unknown */
    uint64_t version;
    uint32_t size; /* if it lies there in one piece, and may be read from there; else 0 */
};

struct sync {
    struct partition_copy *copy;
    struct part part; /* of a whole filesystem too */
    const struct partition *to;
    struct handle source_top, target_top; /* the part's. The id is 0 while it is missing */
    struct strings spared;
    struct tree source;
    const char *source_node;
    const char *target_node; /* of a reused one */
    bool is_target_warm;
    const struct region *disk; /* under the source; NULL where files may not be read from it */
    struct target target;
    struct selection selection;
    struct manifest manifest;

    /* What the target was found to be. */
    struct origin origin;
    bool has_manifest;
    bool knows_edits;       /* the survey names all that was changed on the target, so no walk has to */
    bool can_sift;          /* and the source's inode tables can name the rest */
    bool adopts;            /* nothing says which file is which, so their names must */
    bool is_block_copy;     /* an inode with the same handle on both sides is the same file: a twin */
    struct versions twins;  /* their versions, as they were copied */
    struct extents inodes;  /* of a block copy, less what is left alone */
    struct extents edited;  /* those of them that were changed after the copying */
    struct strings revisit; /* directories in which something was */
    uint64_t reclaimable_bytes, reclaimable_inodes;

    /* What has changed on the source. */
    bool is_live, is_frozen;
    bool is_last_round;       /* frozen, or valid only if nothing is written meanwhile */
    bool must_walk;           /* the marks do not name every change */
    bool has_all_directories; /* a walk has met each, and none has been unreadable since */
    bool has_missed;          /* an inode could not be opened, and may or may not be gone */
    uint64_t unreadable;      /* the inode that failed while it was frozen, with its errno */
    int unreadable_error;
    int64_t round_began;
    struct extents dirty, again; /* inodes: for this round, and the next */
    bool marks_reach_back;       /* `marks` has every write since the target's instant */
    struct extents marks;
    struct extents unexamined; /* marks that may yet turn out to hold inodes */

    uint64_t large_size, least_chunk;
    struct {
        struct queued_file *items;
        size_t count;
    } queue;
    struct extents damaged; /* inodes */
    char *buffers;
    struct text path; /* of the directory in hand. Those above it are its prefixes */
};

/* The parts of one source, which share their instant. */
struct syncs {
    struct sync *items;
    size_t count;
};

/* directories.c */
/* Looks for the source's top anew. */
int sync_find_top(struct sync *sync);
int sync_everything(struct sync *sync);
/* Returns 0 if it cannot tell where a dirty directory is, so that only sync_everything() will do. */
int sync_dirty(struct sync *sync);
/* The same for the inodes that the kernel's list shows to differ from the manifest. */
int sync_listed(struct sync *sync);

/* sift.c */
/* Makes those inodes dirty that are to be looked at again, or lie in unexamined marks and have changed. */
int sift_marks(struct sync *sync, const struct fs_reader *reader);
/* As sync_dirty(), for the inodes that the source's tables show to differ from the copy. */
int sync_sifted(struct sync *sync);

/* listing.c */
struct handles {
    struct handle *items;
    size_t count;
};
/* Returns false where a walk is needed, or would be quicker. */
bool list_changed(struct sync *sync, struct handles *out);

/* nodes.c */
/* The version to note for an inode that was read in this round: 0 if it could change and keep its times. */
uint64_t settled_version(struct sync *sync, uint64_t id, const struct stat *found);
/* Whether a block copy may have missed a change that left this inode its times. */
bool is_near_instant(const struct sync *sync, const struct stat *found);
/* Whether the target's inode of that number is the source's, and if so whether it is as the source's. */
bool twin_find(struct sync *sync, struct handle source, const struct stat *found, bool *is_current);
struct parent {
    struct handle target;
    bool takes_names; /* new files can be made in it at once */
    bool is_complete; /* it was empty, and every entry so far was made in it */
};
/* `parent` is NULL where its names are not in question. Returns 1 and its node, or 0 if it is gone. */
int sync_file(struct sync *sync, int fd, const char *name, uint64_t id, struct parent *parent,
              struct node **out);
int sync_queued(struct sync *sync);
int send_change(struct sync *sync, struct node *node, enum change_kind kind, uint64_t offset, uint64_t length,
                const void *data, size_t size);
/* As attributes_read(), less what the target's kind of filesystem or the part's top cannot take. */
int source_attributes(const struct sync *sync, uint64_t id, int fd, const struct stat *found,
                      struct text *out);
int send_attributes(struct sync *sync, struct node *node, const struct text *attributes);
/* After a call on the source has failed. Returns 0 where the file is gone, and under --rescue. */
int source_trouble(struct sync *sync, uint64_t id);
int64_t tick_of(const struct stat *found);
int source_failure(const struct sync *sync, uint64_t id);

/* content.c. `whole`, unless it is NULL, is the file's content. */
int sync_content(struct sync *sync, struct node *node, struct handle source, int fd, const struct stat *found,
                 const char *whole);

/* survey.c */
/* What no copy touches in a tree: bootshift's own files, and what is spared. */
struct left_alone {
    struct extents inodes, ancestors;
    bool has_shared_name; /* one of its files may have another name, which is not left alone */
};
int left_alone_find(const struct sync *sync, const struct tree *tree, struct left_alone *out);
void left_alone_free(struct left_alone *left_alone);
/* Whatever their order. 0 for none, or NULL. */
uint64_t hash_patterns(const struct strings *patterns);
/* Has every directory compared, after an fsck or where other patterns are excluded than last time. */
void sync_doubt_names(struct sync *sync);
/* Whether it copies one whole filesystem to another, and excludes nothing. */
bool sync_is_whole(const struct sync *sync);
/* `path` is the source's. A subvolume that is not skipped is noted. */
bool sync_skips(struct sync *sync, const struct tree *tree, const struct visit *visit, const char *path);
/* Its share, where it has several names. */
uint64_t room_of(const struct stat *found);
/* Only for speed, before a walk. */
void sync_warm_target(struct sync *sync);
int sync_survey_target(struct sync *sync, bool lenient);
int sync_make_room(struct sync *sync);

/* room.c */
struct free_room {
    uint64_t bytes, inodes;
    uint64_t used_bytes, used_inodes;
};
int tree_free_room(const struct tree *tree, struct free_room *out);
/* For those that go to that partition, which have been surveyed. */
int sync_count_room(const struct syncs *syncs, const struct partition *to, struct free_room target,
                    struct files_room *out);

/* rounds.c */
int sync_in_rounds(const struct syncs *syncs, const struct source_access *access);
