/* Telling whether a copy has been used since it was made, by one extended attribute of its top directory. */
#pragma once

#include "bootshift/fs/volume.h"

/* Call it last, in the copy's last writable mount. */
int stamp_set(const struct medium *medium, const struct partition *partition, struct volume *volume);
/* Returns 1, and what shows it, if the filesystem has been booted or changed since its stamp, or has none. */
int stamp_find_later_use(const struct medium *medium, const struct partition *partition,
                         struct volume *volume, char **evidence);
