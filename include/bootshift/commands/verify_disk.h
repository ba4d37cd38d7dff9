/* Whether a disk would boot. Findings are NOTE_FAULTs. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/disk/table.h"
#include "bootshift/sync/lineage.h"

/* `root` is its root's partition, or 0 to find it. `instant` is as spare_instant() has it. Returns 1 if the
 * disk holds a system. */
int verify_disk(const char *name, unsigned root, int64_t *instant, struct notes *notes);
/* For the running system's own disk, by its kernel name. Does nothing without root. */
int verify_running_disk(const char *name, unsigned root, struct notes *notes);
/* The instant, in seconds, at which a disk's data was last cloned or updated; 0 if it is no clone. */
int64_t spare_instant(const char *name);
/* Of the attached disk of that name, or by its IDs alone where it cannot be looked into. Empty without a
 * table. */
void disk_lineage(const char *name, struct lineage *out);
/* Warns if the disk of that kernel name has lost its table or a superblock. */
void disk_note_damage(const char *name, struct notes *notes);
