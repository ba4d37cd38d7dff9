#pragma once

#include "bootshift/base/text.h"

/* Appends the patterns of --exclude-from: one a line, with rsync's comments. */
int exclude_file_read(const char *path, struct strings *patterns);
