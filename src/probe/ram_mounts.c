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

void ram_mounts_below(const char *root, struct strings *out)
{
    struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *mount;
    size_t prefix = streq(root, "/") ? 0 : strlen(root);
    while (mounts && mnt_table_next_fs(mounts, cursor, &mount) == 0) {
        const char *target = mnt_fs_get_target(mount), *source = mnt_fs_get_source(mount);
        bool in_memory =
            mnt_fs_match_fstype(mount, "tmpfs,ramfs") || (source && starts_with(source, "/dev/zram"));
        if (in_memory && starts_with(target, root) && target[prefix] == '/' && !is_usual(target + prefix) &&
            !strings_contain(out, target + prefix))
            strings_add(out, target + prefix);
    }
    mnt_free_iter(cursor);
    mnt_unref_table(mounts);
}
