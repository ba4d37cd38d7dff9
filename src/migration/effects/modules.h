/* Whether the card's own root can run the kernels that the card starts. */
#pragma once

#include "bootshift/migration/pair.h"

/* Refuses, under --allow missing-modules, a kernel whose modules neither disk has. */
int modules_require(struct pair *pair);
