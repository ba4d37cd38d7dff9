/* Files of a surveyed system, by the paths that it uses itself once booted. */
#pragma once

#include "bootshift/base/embedded.h"
#include "bootshift/system/chain.h"

/* On a card whose loader was pointed at a drive: lines of "NUMBER PARTUUID UUID TYPE [LUKS-UUID]" for it. */
#define MOVED_TO_PATH "/etc/bootshift/moved-to"
/* On a drive whose loader and kernel stay on a card. */
#define ROOT_ONLY_PATH "/etc/bootshift/root-only"
/* On both: the record of the migration, and what a login shows about it. */
#define RECORD_PATH "/var/lib/bootshift/migration.json"
#define APPLIANCE_RECORD_PATH "/bootshift-migration.json" /* on its boot partition */
#define MESSAGE_PATH "/var/lib/bootshift/message"
/* And one word for scripts: "current", "old", "trial" on a new drive, or "leaving" on its card. */
#define ROLE_PATH "/etc/bootshift/role"
/* On a drive whose good boot is not yet on record: the migration's ID. */
#define GOOD_BOOT_PATH "/etc/bootshift/good-boot"
/* On an old card that is to start SSH alone. */
#define SSH_ONLY_PATH "/etc/systemd/system-generators/bootshift-ssh-only"
/* On a disk that is due to be copied from at shutdown: room for the records, should it fill up until then. */
#define RESERVE_PATH_FORMAT "/var/lib/bootshift/reserve.%u"
#define RESERVE_FILES 4u
/* The directory of a system's list of backups, in its state directory, and the start of their units' names.
 */
#define BACKUP_LIST_NAME "backups"
#define BACKUP_UNIT_PREFIX "bootshift-backup-"

/* Appends those of these files that are about their own disk, and so would mislead a copy. */
void system_list_records(struct strings *paths);

/* Whether that file of a boot partition is a firmware update that waits for the next boot. */
bool is_staged_firmware(const char *path);

/* chain_survey() without its verdicts, for a disk that may be broken or half switched. */
int chain_load(struct volumes *volumes, const struct table *table, const struct root_hints *hints,
               struct boot_chain *out);

/* Adds a note if there is no root, or one that would not start. */
int chain_note_root(const struct boot_chain *chain, struct notes *notes);
/* Before a board is sent to this root, or to a copy of it. `name` is the disk's, for the message. */
int chain_require_init(const struct boot_chain *chain, const char *name, guard_set allowed);

/* False where a script works the root out at boot, or there is no loader. */
bool chain_loader_names_root(const struct boot_chain *chain);

/* Follows links, the root's subvolume and fstab's mounts on this disk. Free *path_there. */
int system_locate(const struct boot_chain *chain, const char *path, unsigned *partition, char **path_there);
/* Whether it lies in a mount of fstab's that systemd undoes before the end of a shutdown. */
bool system_is_mounted_apart(const struct boot_chain *chain, const char *path);
/* The type of the filesystem that holds `path`, where bootshift cannot open that; otherwise NULL. */
const char *system_closed_type(const struct boot_chain *chain, const char *path);
/* Returns 1, or 0 if it is missing. */
int system_read(const struct boot_chain *chain, const char *path, size_t limit, struct text *out);
int system_list(const struct boot_chain *chain, const char *path, struct strings *names);
bool system_has(const struct boot_chain *chain, const char *path);
bool system_has_systemd(const struct boot_chain *chain);
bool system_has_program(const struct boot_chain *chain, const char *name);
/* Adds an edit of that file itself: a link in the last place is not followed. `content` may be NULL. */
int system_edit(const struct boot_chain *chain, enum edit_kind kind, const char *path, const char *content,
                const char *description, struct edits *edits);
