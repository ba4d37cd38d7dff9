#include "bootshift/sync/set_aside.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Whether `path` can be used as it is. A link that was set aside earlier must not be followed. */
static int is_free(struct volume *volume, const char *path, bool for_directory)
{
    AUTO_FREE char *resolved = NULL;
    int status = volume_resolve(volume, path, &resolved);
    if (status == ERROR_REFUSED || (TRY(status) == 0 && !streq(resolved, path)))
        return 0;
    int kind = TRY(volume_kind(volume, path));
    return kind == FILE_MISSING || (for_directory && kind == FILE_DIRECTORY);
}

static int find_place(struct volume *volume, const char *directory, const char *path, char **aside)
{
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, path, "/");
    TRY(volume_make_private_directory(volume, directory));
    *aside = xstrdup(directory);
    FOR_EACH (name, &names) {
        AUTO_FREE char *parent = *aside;
        *aside = xformat("%s/%s", parent, *name);
        for (unsigned number = 2; !TRY(is_free(volume, *aside, name[1])); number++) {
            free(*aside);
            *aside = xformat("%s/%s.%u", parent, *name, number);
        }
    }
    AUTO_FREE char *parent = path_parent(*aside);
    return volume_make_directory(volume, parent);
}

int set_aside(struct volume *volume, const char *directory, const char *path)
{
    AUTO_FREE char *aside = NULL;
    const char *top = volume_directory(volume);
    TRY(find_place(volume, directory, path, &aside));
    if (!top)
        return volume_rename(volume, path, aside);
    AUTO_FREE char *from = xformat("%s%s", top, path);
    AUTO_FREE char *to = xformat("%s%s", top, aside);
    struct stat found;
    /* A file with further names would be overwritten through them, and a locked one or another subvolume's
     * cannot move. */
    if (lstat(from, &found) == 0 && found.st_nlink == 1 && rename(from, to) == 0)
        return 0;
    return with_context(RUN("cp", "-aT", "--reflink=auto", from, to), "cannot set %s aside", path);
}
