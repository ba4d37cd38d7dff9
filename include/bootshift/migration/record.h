/* The record of a migration, kept on the card and on the drive: what was switched, and how to undo it. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/board/board.h"

extern const struct settings *migration_settings;

enum stage {
    STAGE_PREPARED, /* the switch has begun */
    STAGE_SWITCHED, /* and waits for its first boot */
    STAGE_CONFIRMED,
    STAGE_FAILED, /* the board came back to the card */
    STAGE_ROLLED_BACK,
};

enum trial {
    TRIAL_NONE,
    TRIAL_INITRAMFS,
    TRIAL_TRYBOOT,
    TRIAL_ONE_SHOT_ORDER,
};

enum side {
    SIDE_NEITHER,
    SIDE_CARD,
    SIDE_DRIVE,
};

#define FAILURE_NOT_PERMANENT "not-permanent"

struct recorded_disk {
    char id[40];        /* the partition table's */
    char root_uuid[48]; /* the root filesystem's */
    unsigned root;      /* its partition's number */
    char path[1024];    /* at the time; only a hint */
    char model[80];
    enum bus bus;
};

struct record {
    enum side kept_on;
    enum stage stage;
    char failure[32]; /* "drive-missing" */
    enum boot_mode mode;
    enum trial trial;
    char board[32];
    int64_t snapshot_time;
    char boot_id[40];         /* of the boot in which it was switched */
    bool needs_hand;          /* the board starts the card until its owner does something */
    bool card_starts_drive;   /* the card's boot files name the drive's root */
    bool drive_may_win;       /* the firmware may start the drive whatever is set */
    bool may_update_firmware; /* --allow firmware-update, for the first boot */
    bool card_is_unaware;     /* it was out during the good boot, and has not been told since */
    struct recorded_disk card, drive;
    json_object *card_undo;     /* arrays for undo_revert() */
    json_object *trial_undo;    /* on the drive: what only the trial needs */
    json_object *firmware_undo; /* may be NULL */
};

void record_free(struct record *record);
bool record_is_in_force(const struct record *record);
/* The drive had its good one-shot boot, but the lasting switch failed: the next boot starts the card. */
bool record_is_stuck(const struct record *record);
const char *stage_name(enum stage stage);
const char *trial_name(enum trial trial);
const char *side_name(enum side side);

int record_parse(const struct text *text, struct record *out);
void record_print(const struct record *record, enum side kept_on, struct text *out);
/* The part that --json shows. */
void record_summary(const struct record *record, json_object *object);

/* The running system's, or else that of --state-dir. Returns 1, or 0 if there is none. */
int record_load_running(struct record *out);
/* Keeps a third copy in a --state-dir that was named. */
int record_save_state_dir(const struct record *record);
/* Which of the two the running system is on. */
enum side record_running_side(const struct record *record);

/* Empty where the kernel does not say. */
void current_boot_id(char out[40]);

/* What a user on that side should know, as whole sentences. Returns how serious it is. */
enum note_level record_explain(const struct record *record, enum side side, struct text *out);
/* Adds that as a note if it is a warning. `level` replaces NOTE_WARNING. */
void record_warn(const struct record *record, enum side side, enum note_level level, struct notes *notes);
