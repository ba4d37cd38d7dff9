/* The clone, as steps that `clone` and `migrate` share: prepare; ask; begin; copy; finish. */
#pragma once

#include "bootshift/board/board.h"
#include "bootshift/clone/encryption.h"
#include "bootshift/clone/plan.h"
#include "bootshift/clone/services.h"
#include "bootshift/copy/partition.h"
#include "bootshift/disk/commit.h"
#include "bootshift/disk/table_write.h"
#include "bootshift/probe/kernel_log.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/system/chain.h"

struct clone;

struct clone_request {
    const char *source; /* NULL for the disk that holds / */
    const char *target;
    const char *predecessor; /* an image that stays for now, but that this copy will outlast; or NULL */
    unsigned root;           /* --root; 0 to find it */
    const char *hostname;    /* of a second board; NULL for the same one */
    struct plan_options options;
    struct encryption_request encryption;
    bool update, resume, rescue;
    bool beside;               /* the target's partitions are kept */
    unsigned target_partition; /* all but this one, which takes root; 0 for none */
    bool will_catch_up;        /* file_sync_run() will follow */
    bool tolerate_outrun; /* writers that outrun the source are held for longer, and do not fail the copy */
    struct strings excludes;
    struct strings stop_units;
    /* Changes the copy before its references are rewritten. May be NULL. */
    int (*prepare_copy)(void *context, struct volumes *copy);
    void *prepare_context;
    /* For a shared source: opens clone->card and sets facts.card, if that disk is at hand. May be NULL. */
    int (*find_card)(const void *context, struct clone *clone);
    const void *card_context;
};

enum clone_stage {
    STAGE_UNTOUCHED,
    STAGE_REHEARSING, /* an update is collecting its changes beside the earlier copy, which is whole */
    STAGE_BLANK,      /* the target has no table */
    STAGE_COMMITTING, /* nor has it, but it holds all that clone_finish_interrupted() needs */
    STAGE_COMPLETE,
};

struct clone_outcome {
    enum clone_stage stage;
    double started;
    struct copy_totals totals;
    enum consistency consistency;
    double freeze_seconds, seconds;
    int64_t instants[PARTITION_LIMIT]; /* in step with the plan's table; nanoseconds since 1970 */
    struct origin origins[PARTITION_LIMIT];
    int64_t instant; /* root's */
    uint64_t unreadable_bytes;
    struct strings damaged_files; /* "partition 2: /home/pi/a.jpg" */
    bool has_system;
    bool verified;
};

/* What is particular to a target that is an image. */
struct image {
    bool is_packed;
    bool is_made_aside; /* in a scratch file, and has not yet taken the target's name */
    bool grows_itself;
    bool is_outgrown;
    struct table enlarged;    /* what its table then becomes */
    struct held_name scratch; /* open while that file is ours to delete */
    struct medium earlier;    /* the file that is to be replaced */
};

/* What the source's migration says, where the target is its other disk. {0} is any other target. */
struct partner {
    bool is_target;
    struct strings own_files; /* the places that the migration has changed there */
    uint64_t dismissed;       /* the digest of the files there that the owner has given up */
};

/* What both disks were found to be. */
struct clone_facts {
    bool source_is_running;
    bool source_is_hidden;
    bool copies_live_root; /* it is mounted for writing */
    struct table source_table;
    struct table target_table;         /* as found, or as an interrupted update hides it */
    struct fs_identity target_content; /* of a target without a table */
    struct unfinished mark;
    bool found_mark;
    double source_bytes_per_second;
    struct boot_chain chain;
    struct lineage lineage; /* the source's */
    enum kinship kinship;
    struct mapping pairing; /* with what the target holds now */
    struct partner partner;
    struct card_layout card;
    const char *unlike_card_because; /* the copy cannot be modelled on that card; or NULL */
};

struct clone_plan {
    struct plan_input input;
    struct plan layout;
    struct patches table_sectors;
    struct retarget retarget;
    struct edits edits; /* as foreseen; they are worked out again on the copy */

    /* For an update. */
    bool is_rehearsed;              /* it keeps the earlier copy until it has all of the new */
    bool is_tight[PARTITION_LIMIT]; /* it must delete before it copies */
    uint64_t new_bytes;             /* that it will write at the least */
};

struct clone {
    struct clone_request request;
    struct clone_facts facts;
    struct clone_plan plan;
    struct clone_outcome outcome;
    struct notes *notes;

    /* What it holds open. */
    struct medium source, target;
    struct medium damaged_source; /* where `source` is a mended view of it */
    struct medium card;           /* that a shared source was moved from */
    struct volumes *source_files; /* open until the question is answered, or an update is done */
    struct image image;
    struct services services;
    struct encryption encryption;
    struct trouble_watch watch;    /* from the claim on */
    struct head_start *head_start; /* during the copy */
    struct commit interrupted;     /* an earlier update that is to be finished */
    struct staged_v1 *staged;      /* the same, in the older format */
};

struct clone *clone_new(struct notes *notes);
void clone_free(struct clone **clone);

/* What suits the board that --board names, for a copy that another machine encrypts. */
void clone_take_board(struct clone *clone, const struct board *board, const struct settings *settings);
/* Opens both disks, applies every guard and makes the plan. Writes nothing. */
int clone_prepare(struct clone *clone, bool will_edit_source);
/* Then, with clone->facts.partner set: refuses a copy that would cost the target its only copy of a file. */
int clone_admit(struct clone *clone);
/* Refuses whatever an update of the request's predecessor would refuse. */
int clone_admit_successor(const struct clone *clone);
/* Works out the edits to the boot files, by clone->plan.retarget, and what stays behind, by clone->request.
 * The caller may have changed both. */
int clone_prepare_edits(struct clone *clone);
/* Turns edits of the source's files into edits of the copy's, as it is opened by its projected table. */
int clone_place_edits(const struct clone *clone, struct edits *edits);
/* Whether clone_claim() will have to unpack a compressed source. */
bool clone_needs_scratch(const struct clone *clone);
double clone_expected_seconds(const struct clone *clone);
/* For how long writers to the source will be held; 0 if they will not. */
double clone_expected_wait(const struct clone *clone);

/* Claims the target, and makes sure that both disks are as they were shown. Writes nothing. */
int clone_claim(struct clone *clone);
/* The steps from clone_blank() to clone_finish(), or for an update their rehearsal and its commit. */
int clone_write(struct clone *clone);
/* Takes the target's table away. */
int clone_blank(struct clone *clone);
int clone_copy(struct clone *clone);
/* Edits and checks the copy. `equip`, which may be NULL, makes further edits. */
int clone_complete(struct clone *clone, int (*equip)(void *context, struct volumes *copy), void *context);
/* Writes the table, which makes the copy a disk that can start. */
int clone_publish(struct clone *clone);
/* clone_complete(), then clone_publish(). */
int clone_finish(struct clone *clone);

/* Whether the notes tell of damage on the source. */
bool clone_met_damage(const struct clone *clone);

/* After clone_finish(): compresses an image that was made aside, and gives it its name. */
int clone_deliver_image(struct clone *clone);

/* For an update that was cut short once it had all that it needed: the first reads, and the second finishes
 * it without the source. */
int clone_prepare_interrupted(struct clone *clone);
int clone_finish_interrupted(struct clone *clone);
