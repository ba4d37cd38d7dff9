/* Which board this is, how it can boot from a drive, and what stands in the way. Follows --sysroot. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/base/settings.h"
#include "bootshift/board/profile.h"
#include "bootshift/bootfiles/config_txt.h"
#include "bootshift/fs/volume.h"

/* Plain data: nothing to release. */
struct board {
    struct profile profile; /* .id and .name are for records and for people */
    char model[96];         /* the device tree's, or the profile's name */
    bool is_generic;        /* no profile matched, or --board generic */
    bool is_this_machine;   /* false where --board named a board that this machine is not */
    guard_set allowed;
    struct config_filter config_view; /* the sections of config.txt that its firmware reads */
    enum bus boot_bus;                /* of the disk that updates are staged on, if the caller knows it */
};

/* Honours --board. An unknown board gets the generic profile and a note. `notes` may be NULL. */
int board_detect(const struct settings *settings, struct board *out, struct notes *notes);

/* The drive's bus, where images and loop devices count as being on the board's usual one. */
enum bus board_bus(const struct board *board, const struct drive *drive);

enum boot_mode {
    BOOT_MODE_AUTO,
    BOOT_MODE_FULL,      /* the drive holds everything */
    BOOT_MODE_ROOT_ONLY, /* loader and kernel stay on the card */
};

const char *boot_mode_name(enum boot_mode mode); /* "auto", "full", "root-only" */
bool boot_mode_parse(const char *name, enum boot_mode *out);

struct boot_target {
    const struct drive *drive;
    uint32_t sector_size;
    enum table_kind table; /* what the target will have */
};

struct boot_choice {
    enum boot_mode mode; /* never BOOT_MODE_AUTO */
    char reason[600];    /* whole sentences, for the plan */
};

/* Falls back to root-only where the firmware cannot boot the target; refuses if full mode was asked for. */
int board_choose_mode(const struct board *board, const struct boot_target *target, enum boot_mode asked,
                      struct boot_choice *out);

/*
 * What holds `drive` back, with remedies: a USB 2 port, no UAS, a known-bad bridge, a slow PCIe link, and in
 * full mode a weak supply or old firmware. NOTE_FAULT means that the drive would not boot in that mode:
 * `migrate` refuses. `boot` is the card's boot filesystem, and may be NULL.
 */
void board_check_target(const struct board *board, const struct drive *drive, enum boot_mode mode,
                        struct volume *boot, struct notes *notes);
/* The findings that concern no one drive: under-voltage, throttling, a kernel without PCIe. */
void board_check_machine(const struct board *board, struct notes *notes);
/* For a copy that is to boot by itself: what on `boot` would keep it from that, as warnings. */
void board_check_copy(const struct board *board, const struct drive *drive, struct volume *boot,
                      struct notes *notes);
