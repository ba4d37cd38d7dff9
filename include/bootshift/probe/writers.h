/* Which programs write to a filesystem, and which services are known to. */
#pragma once

#include "bootshift/base/text.h"

/* Watches for a second, then appends "name (pid 12, name.service)" for each. */
void writers_find(const char *mount_point, struct strings *out);
/* Appends, in the same form, the programs that could write at any moment. Those that started us do not count.
 */
int writers_find_waiting(const char *mount_point, struct strings *out);
/* Appends the units of running databases and container engines. Follows --sysroot. */
void writers_list_services(struct strings *units);
