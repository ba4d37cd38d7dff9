/*
 * The one interface over boot methods. `boot` is always the filesystem that the firmware starts from (the
 * card's boot partition): EEPROM updates are staged there as files, never flashed, and take effect at the
 * next boot. It may be NULL where there is none, and methods that need it then refuse.
 */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/board/board.h"
#include "bootshift/board/preference.h"

enum one_shot {
    ONE_SHOT_TRYBOOT = 1, /* the next boot alone reads tryboot.txt, from the usual medium */
    ONE_SHOT_ORDER = 2,   /* the next boot alone tries the drive first */
};

struct firmware_state {
    char description[96];  /* "EEPROM bootloader of 2023-01-11"; "U-Boot in SPI flash" */
    uint64_t build_time;   /* 0 if unknown */
    char order[96];        /* "usb,sd"; empty if unknown */
    char staged_order[96]; /* what it will be after the next boot; empty unless an update is staged */
    bool order_is_settable;
};

/* Leaves empty what it cannot learn. Needs no root. */
void firmware_read(const struct board *board, struct volume *boot, struct firmware_state *out);

/*
 * For a captured tree: the little that firmware_read() needs from a flash chip or from settings that may be
 * private. Returns the path to keep it under, or NULL. Free it.
 */
char *firmware_capture(const struct board *board, struct text *content);

/* A change that has passed every check and is not yet made. */
struct firmware_change;

/*
 * What makes the firmware start `target` first and the card second. Writes to no disk; every refusal comes
 * from here. Always gives a change, which is empty in root-only mode, where the order is already right or
 * cannot be set, and where this machine is not the board.
 */
int firmware_prepare(const struct board *board, const struct drive *target, enum boot_mode mode,
                     struct volume *boot, struct firmware_change **out);
/* For `bootshift boot`: `order` is like "usb,nvme,sd", or NULL to keep it. */
int firmware_prepare_order(const struct board *board, const char *order, bool update_firmware,
                           struct volume *boot, struct firmware_change **out);
void firmware_change_free(struct firmware_change **change);

bool firmware_change_is_empty(const struct firmware_change *change);
/* Whether the firmware may not see the drive at all until this change is made. */
bool firmware_change_reveals_drive(const struct firmware_change *change);
/* For the plan: what firmware_apply() will do. NULL for an empty change. */
const char *firmware_change_summary(const struct firmware_change *change);
/* What the user has to do on the board, as whole sentences. Often none. */
const struct strings *firmware_change_by_hand(const struct firmware_change *change);
/* A new object that firmware_restore() takes. Store it before applying. */
json_object *firmware_change_undo(const struct firmware_change *change);

/* Stages the change and confirms it by reading it back. A crash at any point leaves a board that boots. */
int firmware_apply(const struct firmware_change *change, struct volume *boot);
/*
 * Cancels the change if it is still staged, and stages the old settings if it has been flashed. Safe to
 * repeat, and if the change was never applied. Returns 1 where the old order holds from the next boot on,
 * or 0 where that could not be made sure of (on another computer), with a note on what is left to do.
 * `undo` may be NULL.
 */
int firmware_restore(const struct board *board, json_object *undo, struct volume *boot, struct notes *notes);

/* Removes the files of an update that this board has flashed. Returns 1 if there were any. */
int firmware_tidy(const struct board *board, struct volume *boot);

/* The enum one_shot bits that firmware and running kernel offer; 0 where this machine is not the board. */
unsigned firmware_one_shots(const struct board *board);
/* Holds for the next plain reboot, and is lost with the power. Confirmed by asking the firmware. */
int firmware_arm(const struct board *board, enum one_shot kind, const struct drive *target);
int firmware_disarm(const struct board *board, enum one_shot kind);

enum preference firmware_preference(const struct board *board, const struct drive *target);
