/* A card or a drive, open with its files and its boot chain. */
#pragma once

#include "bootshift/migration/record.h"
#include "bootshift/system/room.h"

/* {0} is closed. */
struct system_disk {
    const struct medium *medium;
    const struct table *table;
    struct volumes *volumes;
    struct boot_chain chain;
    unsigned appliance_partition; /* an appliance's boot partition, which takes the record; otherwise 0 */
    bool has_sought_keys;         /* so that nobody is asked twice */
    bool is_writable;
    bool hides_journal; /* what was written just before a power cut does not show */
    bool borrows_volumes;
    struct loans loans;

    bool knows_subvolume;
    char subvolume[256];
    unsigned root; /* from a record or --root; 0 to find it */

    struct medium *own_medium; /* where it was opened by name */
    struct table *own_table;
};

/* The medium and its table, without the files. `name` is as for medium_open(). */
int system_disk_open(const char *name, struct system_disk *out);
/* The same, but it unpacks a compressed image, which is then only for looking at. */
int system_disk_open_any(const char *name, struct system_disk *out);
/* The same, but it checks a compressed image only as far as it is read, where that can be done. */
int system_disk_browse(const char *name, struct system_disk *out);
/* The same, among the attached disks. Returns 1, or 0 if it is not there. */
int system_disk_find(const struct recorded_disk *wanted, struct system_disk *out);
/* Its root is then never guessed. */
void system_disk_take_root(struct system_disk *disk, const struct recorded_disk *recorded);
void system_disk_describe(const struct system_disk *disk, struct recorded_disk *out);

/* Opens the files, anew if they were open, and reads the chain. For writing it also takes the lock. */
int system_disk_load(struct system_disk *disk, bool writable);
/* Reads the chain again after edits. */
int system_disk_reload(struct system_disk *disk);
/* Closes the files alone. */
int system_disk_unload(struct system_disk *disk);
int system_disk_close(struct system_disk *disk);
void system_disk_release(struct system_disk *disk);

/* Whether it is loaded, and holds an ordinary system or an appliance. */
bool system_disk_can_start(const struct system_disk *disk);
/* Whether its root was left unclean. Opening it for writing mends that. */
bool system_disk_awaits_replay(const struct system_disk *disk);
/* NULL where it has no boot partition. */
struct volume *system_disk_boot(const struct system_disk *disk);
/* One edit of a file of its system, made at once. */
int system_disk_change(const struct system_disk *disk, enum edit_kind kind, const char *path,
                       const char *content);
/* Whether the file holds exactly that. */
bool system_disk_holds(const struct system_disk *disk, const char *path, const char *content);
/* Returns 1, 0 if the disk has no record, or ERROR_BAD_RECORD. */
int system_disk_read_record(const struct system_disk *disk, struct record *out);
/* Removes a file or a directory of its system, with all that is in it, and follows no link. */
int system_disk_remove_tree(const struct system_disk *disk, const char *path);
/* The path in this process of a file of its system. Free it. */
int system_disk_real_path(const struct system_disk *disk, const char *path, char **real);
