/* An appliance's root cannot be written. It takes no units, and its record lies on its boot partition. */
#pragma once

#include "bootshift/migration/system_disk.h"

int appliance_write_record(const struct system_disk *disk, const struct text *document);
/* Where the running system has that partition mounted; NULL unless it is an appliance with a record. */
const char *appliance_mount_point(void);
