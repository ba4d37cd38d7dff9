/* What the running system itself tells of a migration. Follows --sysroot, and needs no root. */
#pragma once

#include "bootshift/board/board.h"
#include "bootshift/migration/record.h"

/* The mount that tells which disk it runs from: the root, or a migrated appliance's boot partition. */
const char *running_mount_point(void);
/* Its own record, or else that of --state-dir. Returns 1, or 0 if there is none. */
int running_record(const struct settings *settings, struct record *out);
/* Which of the two disks it is on. */
enum side running_side(const struct record *record);
/* Empty where the kernel does not say. */
void running_boot_id(char out[BOOT_ID_SIZE]);
bool running_under_systemd(void);
/* The path of the third copy of a record, in a --state-dir that was named; otherwise NULL. Free it. */
char *state_dir_record_path(const struct settings *settings);

/*
 * Call where the running system is on none of a migration's disks. Then this may be a spare board of the same
 * model, whose firmware says nothing about the card's own. `notes` may be NULL.
 */
void board_mark_not_this_machine(struct board *board, struct notes *notes);
/* The record's board, unless --board names another. */
int board_of_record(const struct settings *settings, const struct record *record, struct board *out);
