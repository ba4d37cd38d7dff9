/* Making the board start from the card again. */
#pragma once

#include "bootshift/migration/system_disk.h"

/* {0} is empty. */
struct rollback {
    struct board board;
    struct record record;
    struct system_disk card, drive; /* the drive stays closed if it is not attached */
    struct strings versions;        /* kernels on the card whose modules only the drive has */
    bool runs_from_drive;
};

/* Finds both disks and refuses what it must, writing nothing. `card_name` is --from, or NULL. */
int rollback_prepare(const char *card_name, struct rollback *out, struct notes *notes);
/* Appends the plan's sentences. */
void rollback_describe(const struct rollback *rollback, struct strings *lines);
/* A sentence on the data that the card does not have. */
char *rollback_data_left(const struct rollback *rollback);
int rollback_run(struct rollback *rollback, struct notes *notes);
void rollback_free(struct rollback *rollback);

/* rollback_modules.c. Sets `versions`, and refuses a kernel whose modules are not to be had. */
int rollback_check_modules(struct rollback *rollback);
/* With both disks open for writing, where the drive allows. Checks again first. */
int rollback_copy_modules(struct rollback *rollback);

/* The switch alone, on writable disks, of which the drive may be closed. Safe to repeat. */
int switch_undo(const struct board *board, const struct record *record, struct system_disk *card,
                struct system_disk *drive, struct notes *notes);
/*
 * Call where the running system is on neither the card nor the drive. Then this may be a spare board of the
 * same model, whose firmware says nothing about the card's own.
 */
void board_take_for_another(struct board *board, struct notes *notes);
/* For a record's board, unless --board names another. */
int board_of_record(const struct record *record, struct board *out);
