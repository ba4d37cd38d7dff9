/* The backups that a system has made of itself. They are listed on its root, and so move with it. */
#pragma once

#include "bootshift/base/settings.h"
#include "bootshift/base/text.h"

#define BACKUP_LIMIT 1000 /* of their numbers, and of the images that one of them keeps */

enum backup_kind {
    BACKUP_DISK,
    BACKUP_IMAGE,
    BACKUP_SERIES, /* a directory of dated images */
};

enum interval {
    INTERVAL_OFF,
    INTERVAL_DAILY,
    INTERVAL_WEEKLY,
    INTERVAL_COUNT,
};

extern const char *const interval_names[INTERVAL_COUNT];

/* A file or directory by its path, or a disk by its table's ID. */
struct backup_place {
    char *path; /* of a disk: where it was last seen */
    char disk_id[40];
};

/* {0} is empty. */
struct backup {
    unsigned number; /* 0 until it is on the list */
    enum backup_kind kind;
    struct backup_place target;
    struct backup_place source; /* without a path: the running system */
    struct strings names;       /* by which the owner has asked for it */
    char *mount_point;          /* of the filesystem that holds the images */
    struct strings options;     /* "exclude=/srv", "no-grow=" */
    unsigned keep;
    enum interval every;
    int64_t last_good, last_run; /* seconds since 1970 */
    char *failure;               /* of the last run; NULL if that succeeded */
};

struct backups {
    struct backup *items;
    size_t count;
};

void backup_free(struct backup *backup);
void backups_free(struct backups *backups);

/* Returns a descriptor that keeps other backups off until it is closed. */
int backups_lock(const struct settings *settings, bool waits);
/* Whether there are any. Needs no root. */
bool backups_exist(const struct settings *settings);
int backups_load(const struct settings *settings, struct backups *out);
/* Also writes what a login is to say. A new one gets its number. */
int backup_save(const struct settings *settings, struct backup *backup);
/* Saves the present error as the result of its last run, and nothing else. */
int backup_save_failure(const struct settings *settings, unsigned number);
int backup_remove(const struct settings *settings, const struct backup *backup);

/* The time from which it counts as overdue; 0 for one without a timer. */
int64_t backup_overdue_at(const struct backup *backup);
