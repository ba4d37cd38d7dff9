#include "bootshift/upkeep/mount_tree.h"

#include "bootshift/base/error.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <stdlib.h>
#include <sys/mount.h>

int mount_tree_check(const char *directory, char **real)
{
    AUTO_CLOSE int held = path_open(directory, O_PATH | O_DIRECTORY);
    if (held < 0)
        return with_remedy(ERROR_REFUSED, "Name an empty directory, which mkdir makes.");
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", held);
    if (!(*real = realpath(link, NULL)))
        return refuse_errno("cannot use %s", directory);
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    bool is_taken = mounts && mnt_table_find_target(mounts, *real, MNT_ITER_BACKWARD);
    mnt_unref_table(mounts);
    return is_taken
               ? with_remedy(refuse("something is mounted on %s already", *real), "Name another directory.")
               : 0;
}

/* A link on the way is the other system's, and could lead anywhere in this one. */
static int open_inside(const char *top, const char *path)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_CLOSE int current = TRY(path_open(top, O_PATH | O_DIRECTORY));
    strings_split(&names, path, "/");
    FOR_EACH (name, &names) {
        AUTO_CLOSE int parent = take_descriptor(&current);
        if (streq(*name, "..") ||
            (current = openat(parent, *name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
            return fail("it has no directory %s", path);
    }
    return take_descriptor(&current);
}

static int attach(const struct offered_mount *mount, const char *top)
{
    if (*mount->problem)
        return fail("%s", mount->problem);
    AUTO_CLOSE int onto = TRY(open_inside(top, mount->point));
    if (mount->partition)
        return public_mount(&mount->volume, onto);
    AUTO_CLOSE int from = TRY(open_inside(top, mount->bound));
    return public_mount_bind(from, onto);
}

static int attach_top(const struct mount_holder *holder, const char *directory)
{
    AUTO(strings_free) struct strings names = {0};
    if (holder->has_root)
        return with_context(attach(holder->items, directory), "partition %u", holder->items->partition);
    FOR_EACH (mount, holder)
        strings_add(&names, mount->point + 1);
    AUTO_CLOSE int onto = TRY(open_inside(directory, "/"));
    return public_mount_directories(&names, onto);
}

int mount_tree_make(struct mount_holder *holder, const char *directory)
{
    TRY(attach_top(holder, directory));
    int status = mount_holder_detach(holder, directory);
    if (status < 0) {
        umount2(directory, MNT_DETACH | UMOUNT_NOFOLLOW);
        return status;
    }
    for (size_t i = holder->has_root; i < holder->count; i++)
        if (attach(&holder->items[i], directory) < 0)
            COPY_STRING(holder->items[i].problem, error_last()->cause);
    return 0;
}
