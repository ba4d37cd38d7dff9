/* What a migration needs of a system in order to install its units there. */
#pragma once

#include "bootshift/migration/pair.h"

bool system_has_systemd(const struct boot_chain *chain);
/* Refuses a system in which the units or the record could not be kept. */
int units_check_places(const struct boot_chain *chain);
