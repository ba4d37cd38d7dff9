/* The inside of a boot switch, for switch.c and switch_report.c. */
#pragma once

#include "bootshift/board/firmware.h"
#include "bootshift/migration/switch.h"
#include "bootshift/migration/system_disk.h"

struct boot_switch {
    struct switch_request request;
    struct record record;
    struct firmware_change *firmware;
    enum preference preference;
    bool can_fall_back;
    const char *no_trial_because;
    struct strings card_files; /* the paths that the switch changes on the card */
};

/* Where a card's boot files should lead. */
struct retarget switch_destination(const struct board *board, const struct medium *drive,
                                   const struct table *table, bool is_running);
/* Remembers the edits in the record, saves that on both disks, and only then makes them on the card. */
int switch_edit_card(struct record *record, const struct edits *edits, const struct system_disk *card,
                     const struct system_disk *drive);
/* Prepares the boot order's change, and keeps its undo in the record. */
int switch_prepare_firmware(const struct board *board, const struct medium *drive, struct volume *boot,
                            struct record *record, struct firmware_change **out);
