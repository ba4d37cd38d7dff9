/* Telling a drive that none of its blocks is in use. */
#pragma once

#include "bootshift/disk/medium.h"

/* Refuses a drive, or a bridge, that does not take discards. */
int discard_check(const struct medium *medium);
/* All that its fence allows. */
int discard_all(const struct medium *medium);
