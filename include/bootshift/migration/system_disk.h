/* A card or a drive of a migration, open with its files and its boot chain. */
#pragma once

#include "bootshift/migration/record.h"
#include "bootshift/system/chain.h"

#define RECORD_SIZE_LIMIT ((size_t)64 * 1024 * 1024)

/* {0} is closed. It must not be moved while open. */
struct system_disk {
    const struct medium *medium;
    const struct table *table;
    struct volumes *volumes;
    struct boot_chain chain;
    struct medium own_medium; /* where it was opened by name */
    struct table *own_table;
    bool is_unused_copy; /* stamped anew on closing, so that our own edits do not pass for its owner's */
};

/* For reading; `name` as for medium_open(). */
int system_disk_open(const char *name, struct system_disk *out);
/* Looks among the attached disks. Returns 1, or 0 if it is not there. */
int system_disk_find(const struct recorded_disk *wanted, struct system_disk *out);
/* With `medium` and `table` set: opens the files, anew if they were open, and reads the chain. */
int system_disk_load(struct system_disk *disk, bool writable);
/* Reads the chain again after edits. */
int system_disk_reload(struct system_disk *disk);
/* Takes the lock against other bootshifts, and reopens the files for writing. */
int system_disk_make_writable(struct system_disk *disk);
/* Before editing a drive: sets is_unused_copy if nothing has booted or changed it since it was cloned. */
void system_disk_check_unused(struct system_disk *disk);
int system_disk_close(struct system_disk *disk);
void system_disk_release(struct system_disk *disk);
/* NULL where it has no boot partition. */
struct volume *system_disk_boot(const struct system_disk *disk);

/* Returns 1, or 0 if the disk has no record. */
int system_disk_read_record(const struct system_disk *disk, struct record *out);
/* Writes the record, and the login message that goes with it. Does nothing to a closed disk. */
int system_disk_write_record(const struct system_disk *disk, const struct record *record, enum side side);
/* To the card, the drive and --state-dir. */
int record_save(const struct record *record, const struct system_disk *card, const struct system_disk *drive);

bool table_is(const struct table *table, const struct recorded_disk *recorded);
