/* Saving what bootshift reads of /proc and /sys, so that --sysroot can replay it elsewhere. */
#pragma once

#include "bootshift/base/text.h"

/* A gzipped tar of listed attributes only, none of them a serial number; and of one further file, if named.
 */
int capture_save(const char *path, const char *further_path, const struct text *further_content);
