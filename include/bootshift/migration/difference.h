/* `bootshift diff`: what only one disk holds, be it part of a migration or any other copy. */
#pragma once

#include "bootshift/migration/stranded.h"

struct difference {
    bool with_deleted; /* asks also for the files that the other disk has had, and deleted */
    struct sole_files files;
    char *other; /* the path of the disk that it was compared with */
};

/* `other` is NULL for the running system's disk. Findings that leave the list incomplete are NOTE_FAULTs. */
int difference_find(const struct settings *settings, const char *name, const char *other,
                    struct difference *out, struct notes *notes);
void difference_free(struct difference *difference);
