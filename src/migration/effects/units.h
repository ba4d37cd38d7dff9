/* What a migration needs of a system in order to install its units there. */
#pragma once

#include "bootshift/migration/pair.h"

/* Refuses a system in which the units or the record could not be kept. */
int units_check_places(const struct boot_chain *chain);
/* The units, the hooks and the copy of the program. What a root-only drive's own edits put there stays. */
int units_remove(const struct system_disk *disk);
/* Those that installing the units may have made, the inner ones first. Ended by NULL. */
extern const char *const units_directories[];
