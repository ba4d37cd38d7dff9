/* Finding out whether a drive has the room that it claims. */
#pragma once

#include "bootshift/disk/medium.h"

/* Fails for a drive that drops or wraps writes. Overwrites a few hundred blocks past the first MiB for a
 * moment. */
int capacity_prove(const struct medium *medium, bool put_back);
