/* Moving an appliance: it has no place for a record or a unit, so it gets a copy and a boot order, and no
 * trial. */
#pragma once

#include "bootshift/clone/clone.h"
#include "bootshift/migration/pair.h"

/* Once the mode is chosen. Writes nothing. */
int appliance_arrange(const struct clone *clone, struct pair *pair, const struct boot_choice *choice,
                      bool reboots);
void appliance_describe(const struct clone *clone, const struct pair *pair, struct strings *lines);
void appliance_next_steps(const struct clone *clone, const struct pair *pair, struct strings *lines);
/* Once the copy is complete. */
int appliance_switch(const struct clone *clone, const struct pair *pair);
