/* Files that the other disk should still have, and may have under any name. Only their content can tell. */
#pragma once

#include "bootshift/fs/volume.h"

struct stray {
    char *path;
    struct stat found;
    bool is_elsewhere;
};

/* {0} is empty. */
struct strays {
    struct stray *items;
    size_t count;
};

void strays_add(struct strays *strays, const char *path, const struct stat *found);
/* Sets `is_elsewhere`. It reads only those files that have a stray's size and time. */
int strays_seek(struct strays *strays, struct volume *own, struct volume *other);
void strays_free(struct strays *strays);
