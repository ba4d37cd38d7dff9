/* The systemd units that run a backup, and the login's reminder. Follows --sysroot. */
#pragma once

#include "bootshift/upkeep/backup_list.h"

/* Refuses on a system that does not run systemd. */
int backup_timer_require(void);
/* Installs or removes them, as backup->every says. */
int backup_timer_apply(const struct settings *settings, const struct backup *backup);
/* After a good run by hand, its unit no longer counts as failed. */
void backup_timer_reset(const struct backup *backup);
