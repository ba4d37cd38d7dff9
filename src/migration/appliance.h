/* Moving an appliance: it has no place for a record or a unit, so it gets a copy and a boot order, and no
 * trial. */
#pragma once

#include "bootshift/migration/migrate.h"

/* Once the mode is chosen. Writes nothing. */
int appliance_arrange(struct migration *migration);
void appliance_describe(const struct migration *migration, struct strings *lines);
void appliance_next_steps(const struct migration *migration, struct strings *lines);
/* Once the copy is complete. */
int appliance_switch(struct migration *migration);
