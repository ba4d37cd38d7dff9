/* Removing a disk's table and signatures so that they can be put back, and putting them back. */
#pragma once

#include "bootshift/disk/table.h"
#include "bootshift/disk/wipe_backup.h"

struct wipe {
    const char *disk_name, *state_dir;
    const char *backup_name; /* the file to restore or to save to; NULL for one in the state directory */
    bool restores, discards;
    bool takes_all; /* of a shared drive, and not only the system's own partitions */

    struct medium disk;
    struct table table;        /* as found, and after a restore as restored */
    struct wipe_backup backup; /* what is to be erased or put back */
    char *backup_path;
    bool backup_is_saved;
    bool holds_unfinished_copy; /* whose filesystems no table points to */
};

struct wipe *wipe_new(void);
void wipe_free(struct wipe **wipe);

/* Every refusal comes from here, and nothing is written. */
int wipe_prepare(struct wipe *wipe);
int wipe_run(struct wipe *wipe);
