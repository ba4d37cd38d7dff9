/* Ending a trial on the running drive, before any bookkeeping that could fail. */
#pragma once

#include "bootshift/migration/system_disk.h"

/*
 * Calls off the deadlines and the initramfs's gate, and leaves word of the good boot for whichever run next
 * has both disks. It touches nothing but the running root. `record` is NULL where that cannot be read.
 */
int good_boot_declare(const struct record *record);
/* Whether the drive has that word, for this migration. */
bool good_boot_is_declared(const struct system_disk *drive, const struct record *record);
/* Stops the deadlines of this boot. */
int good_boot_stop_deadlines(void);
/* Whether the initramfs has started the drive for its trial. */
bool trial_is_spent(const struct system_disk *drive);
