#include "bootshift/probe/ram_mounts.h"

#include <libmount/libmount.h>
#include <string.h>

static bool is_usual(const char *path)
{
    static const char *const usual[] = {
        "/dev", "/proc", "/run", "/sys", "/tmp", "/var/lib/docker", "/var/lib/kubelet"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (starts_with(path, usual[i]) && strchr("/", path[strlen(usual[i])]))
            return true;
    return false;
}

static bool is_in_memory(struct libmnt_table *mounts, struct libmnt_fs *mount)
{
    const char *source = mnt_fs_get_source(mount);
    char *value;
    size_t length;
    /* An overlay keeps what is written to it in its upper layer. */
    if (mnt_fs_match_fstype(mount, "overlay") && mnt_fs_get_option(mount, "upperdir", &value, &length) == 0) {
        AUTO_FREE char *upper = xstrndup(value, length);
        struct libmnt_fs *holder = mnt_table_find_mountpoint(mounts, upper, MNT_ITER_BACKWARD);
        return holder && !mnt_fs_match_fstype(holder, "overlay") && is_in_memory(mounts, holder);
    }
    return mnt_fs_match_fstype(mount, "tmpfs,ramfs") || (source && starts_with(source, "/dev/zram"));
}

void ram_mounts_below(const char *root, struct strings *out)
{
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *mount;
    size_t prefix = streq(root, "/") ? 0 : strlen(root);
    while (mounts && mnt_table_next_fs(mounts, cursor, &mount) == 0) {
        const char *target = mnt_fs_get_target(mount);
        if (is_in_memory(mounts, mount) && starts_with(target, root) && target[prefix] == '/' &&
            !is_usual(target + prefix) && !strings_contain(out, target + prefix))
            strings_add(out, target + prefix);
    }
    mnt_free_iter(cursor);
    mnt_unref_table(mounts);
}
