/* Which backup a name means, and where its disks are today. Nothing here writes. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/upkeep/backup_list.h"

/* The listed backup that the name means, or NULL: by its number, by the disk that is there, or by an earlier
 * use of that name. */
struct backup *backups_find(const struct backups *backups, const char *name);
/* Describes one that is not yet listed. */
int backup_begin(const char *name, bool is_series, struct backup *out);
void backup_remember_name(struct backup *backup, const char *name);
void backup_set_source(struct backup *backup, const char *name);

/* Brings its path up to date. Returns 1, or 0 for a disk that is not attached. */
int backup_place_find(struct backup_place *place);
/* For images: refuses a directory whose drive or share is not mounted. Remembers that mount. */
int backup_check_mount(struct backup *backup);

/*
 * Of a disk or a plain image, or with NULL of the running system. Empty where it cannot be read. Returns
 * whether it is a copy whose root is encrypted.
 */
bool backup_read_lineage(const char *name, struct lineage *out);
/* From the root, with the links followed as far as it exists. Free it. */
char *path_absolute(const char *path);
