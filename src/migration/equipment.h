/* What a migration installs in a system: the first-boot unit, a copy of bootshift for it, and the trial's
 * units. */
#pragma once

#include "bootshift/migration/system_disk.h"

bool equipment_has_systemd(const struct boot_chain *chain);
/* Refuses a system in which the equipment or the record could not be kept. */
int equipment_check_places(const struct boot_chain *chain);
/* `is_running`: the system is this one or its copy, so this very program runs there. */
int equipment_install(const struct system_disk *disk, bool is_running);
int equipment_remove(const struct system_disk *disk);

int equipment_start_trial(const struct system_disk *drive);
int equipment_end_trial(const struct system_disk *drive);
