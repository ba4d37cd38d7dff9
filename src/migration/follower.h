/* Starting the process that keeps note of the card's changes until the catch-up. */
#pragma once

#include "bootshift/disk/medium.h"

/* Call before the first private mount. Close the result. */
int follower_remember_namespace(void);
/* As a unit where `as_unit`, since a shutdown ends other processes too early. Returns once it is at work. */
int follower_launch(const struct medium *source, bool as_unit, int mount_namespace);
