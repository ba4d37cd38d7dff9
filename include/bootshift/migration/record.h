/* The record of a migration, kept on the card and on the drive: its state, and how to undo its effects. */
#pragma once

#include "bootshift/base/disk_names.h"
#include "bootshift/base/json.h"
#include "bootshift/disk/mapping.h"
#include "bootshift/disk/table.h"
#include "bootshift/migration/state.h"

#define RECORD_SIZE_LIMIT ((size_t)64 * 1024 * 1024)
#define BOOT_ID_SIZE 40

struct recorded_disk {
    char id[40];        /* the partition table's; empty where there is no such disk */
    char root_uuid[48]; /* the root filesystem's */
    char root_partuuid[40];
    char root_luks_uuid[40]; /* empty unless the root is encrypted */
    bool needs_card_key;     /* it was encrypted with --unlock card */
    unsigned root;           /* its partition's number; 0 in the earliest records */
    bool knows_subvolume;
    char subvolume[256];
    char path[1024]; /* at the time; only a hint */
    char model[80];
    enum bus bus;
    int64_t instant; /* of its data, when the board last left it or it was last copied to */
};

struct catch_up_result {
    enum side target; /* SIDE_NEITHER before the first */
    int64_t instant;
    uint64_t bytes_written, milliseconds;
};

/* What only the disk that the board has left holds. The other disk's copy of the record keeps this. */
struct stranded {
    enum side side; /* SIDE_NEITHER until the two have been compared */
    uint64_t count;
    char examples[400];         /* paths that every user may see */
    char earlier_disk[256];     /* its path, if they are on a disk from before this migration */
    uint64_t digest, dismissed; /* of that list, and of the one that the owner has given up */
};

/* {0} is empty. */
struct record {
    struct state state;
    enum side kept_on;
    bool is_first_format;
    char board[32];
    struct recorded_disk disks[SIDE_COUNT];
    /* In a move from one drive to another: the card whose boot files choose between them. */
    struct recorded_disk boot_disk;
    struct mapping mapping; /* from the card to the drive; empty in a record of release 0.1 */
    bool card_is_a_drive;
    bool is_adoption; /* nothing was copied, so the drive may hold the newer data */
    int64_t snapshot_time;
    int64_t parted;         /* the last instant at which the two held the same */
    int64_t card_restarted; /* when the card first started in the drive's place since; 0 if it has not */
    struct catch_up_result last_catch_up;
    struct stranded stranded;
    struct strings excludes;
    struct strings services;    /* that ran before the move */
    struct strings card_edited; /* "2 /boot/boot.cmd": every file that the undo list has ever named */
    bool falls_back_to_ssh;
    bool mounts_card;              /* the drive's fstab does, as last seen with both disks attached */
    bool may_copy_in_place;        /* --allow in-place, for the card's catch-up at shutdown */
    bool is_staged;                /* so that a torn card is whole, or can be made so without the drive */
    bool may_update_firmware;      /* --allow firmware-update, for the first boot */
    char boot_id[BOOT_ID_SIZE];    /* of the boot in which the switch was last made */
    char armed_boot[BOOT_ID_SIZE]; /* and of the one that armed a one-shot boot */
    bool order_is_set;             /* the firmware has taken it; later changes are the owner's */
    char catch_up_news[600];       /* what the last catch-up has to tell, as sentences */
    bool was_hindered;             /* that news is why the last shutdown put the trial off */
    json_object *card_undo, *trial_undo; /* arrays, for the card and for the drive */
    json_object *firmware_undo;          /* may be NULL */
};

void record_free(struct record *record);
void record_copy(const struct record *from, struct record *out);
int record_parse(const struct text *text, struct record *out);
void record_print(const struct record *record, enum side kept_on, struct text *out);
/* The part that --json shows, as seen from that side. */
void record_summary(const struct record *record, enum side side, json_object *object);
/* "prepared", "switched", "confirmed", "failed" or "rolled-back". */
const char *record_stage(const struct record *record, enum side side);
/* Whether the owner of a board on that side has yet to deal with files that only the other disk holds. */
bool record_has_stranded(const struct record *record, enum side side);
/* Which disk holds the newer data. */
enum side record_newer_side(const struct record *record);

/* Whether the drive is encrypted and the card is not. */
bool record_encrypts(const struct record *record);
bool table_is(const struct table *table, const struct recorded_disk *recorded);
enum side record_side_of(const struct record *record, const struct table *table);
/* A table with that disk's root alone, for matching references while it is not attached. */
void recorded_table(const struct recorded_disk *recorded, struct table *out);

/* What a disk that is moved from is called: "card", "old drive". A card in a reader looks like any USB disk.
 */
const char *old_disk_noun(enum bus bus, bool is_a_drive);
/* From here on, messages call the disks by what this migration's are. */
void record_name_disks(const struct record *record);
const char *side_title(enum side side); /* for messages */
const char *side_name(enum side side);  /* for JSON */
const char *trial_name(enum trial trial);
enum reason reason_of_word(const char *word);
