/* A compressed image as a medium, read where it lies. A helper process serves it, as it does a view. */
#pragma once

#include "bootshift/disk/packed.h"

/*
 * Refuses a damaged file. It makes a scratch copy only without FUSE, or of a file that cannot seek within
 * this machine's memory.
 */
int packed_open(const char *path, struct medium *out);
/* For a look at a few files. Damage in a seekable image shows only as an I/O error, when that part is read.
 */
int packed_browse(const char *path, struct medium *out);
