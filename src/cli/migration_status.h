/* The lines of `status` about the running system's migration and its own disk. */
#pragma once

#include "cli/command.h"

/* `root_disk` is the kernel's name for the disk that holds /, or empty. */
void migration_status_show(struct invocation *call, const char *root_disk);
