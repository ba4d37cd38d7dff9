#include "copy/files/attributes.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"

#include <btrfsutil.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define COPIED_FLAGS                                                                                         \
    (FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | FS_NOCOMP_FL |     \
     FS_JOURNAL_DATA_FL | FS_NOTAIL_FL | FS_DIRSYNC_FL | FS_TOPDIR_FL | FS_NOCOW_FL | FS_DAX_FL |            \
     FS_PROJINHERIT_FL | FS_CASEFOLD_FL)
#define COMMON_FLAGS (FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | FS_DIRSYNC_FL | LOCK_FLAGS)
#define XFS_ONLY_FLAGS                                                                                       \
    (FS_XFLAG_NOSYMLINKS | FS_XFLAG_EXTSIZE | FS_XFLAG_EXTSZINHERIT | FS_XFLAG_NODEFRAG |                    \
     FS_XFLAG_FILESTREAM | FS_XFLAG_COWEXTSIZE)

static bool is_plain(const struct stat *found)
{
    return S_ISREG(found->st_mode) || S_ISDIR(found->st_mode);
}

/* A descriptor that was opened with O_PATH is of use only through /proc. */
struct proc_path {
    char text[32];
};

static struct proc_path path_of(int fd)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

uint32_t flags_of(int fd)
{
    int flags = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 ? (uint32_t)flags : 0;
}

int flags_change(int fd, uint32_t mask, uint32_t wanted)
{
    uint32_t flags = flags_of(fd);
    return (flags ^ wanted) & mask
               ? ioctl(fd, FS_IOC_SETFLAGS, &(int){(int)((flags & ~mask) | (wanted & mask))})
               : 0;
}

int flags_check_portable(uint32_t flags, const char *path)
{
    if (!(flags & (FS_ENCRYPT_FL | FS_VERITY_FL)))
        return 0;
    return with_remedy(
        refuse("%s is %s, which a copy file by file cannot keep", path,
               flags & FS_ENCRYPT_FL ? "encrypted (fscrypt)" : "sealed (fs-verity)"),
        "Leave it out with --exclude, or make a new clone on a target as large as the source.");
}

static int list_names(int fd, const struct stat *found, struct strings *out)
{
    static char names[XATTR_LIST_MAX];
    ssize_t size = is_plain(found) ? flistxattr(fd, NULL, 0) : 1;
    if (size > 0)
        size = listxattr(path_of(fd).text, names, sizeof(names));
    for (const char *name = names; name < names + (size > 0 ? size : 0); name += strlen(name) + 1)
        /* XFS lists each ACL a second time, in its own format. */
        if (!starts_with(name, "trusted.bootshift.") && !starts_with(name, "trusted.SGI_ACL_"))
            strings_add(out, name);
    return size < 0 && errno != ENOTSUP ? -1 : 0;
}

static int read_subvolume(int fd, struct attributes *out)
{
    bool read_only;
    uint64_t own, by_default;
    if (btrfs_util_get_subvolume_read_only_fd(fd, &read_only) || btrfs_util_subvolume_id_fd(fd, &own) ||
        btrfs_util_get_default_subvolume_fd(fd, &by_default))
        return -1;
    out->is_read_only = read_only;
    out->is_default = own == by_default;
    return 0;
}

int attributes_read(const struct tree *tree, uint64_t id, int fd, const struct stat *found, struct text *out)
{
    static char value[XATTR_SIZE_MAX];
    AUTO(strings_free) struct strings names = {0};
    struct fsxattr extra = {0};
    if (is_plain(found) && tree->kind->has_projects && ioctl(fd, FS_IOC_FSGETXATTR, &extra) < 0 &&
        errno != ENOTTY && errno != ENOTSUP)
        return -1;
    struct attributes fixed = {.times = {{found->st_atim.tv_sec, found->st_atim.tv_nsec},
                                         {found->st_mtim.tv_sec, found->st_mtim.tv_nsec}},
                               .mode = found->st_mode,
                               .owner = found->st_uid,
                               .group = found->st_gid,
                               .flags = is_plain(found) ? flags_of(fd) : 0,
                               .project = extra.fsx_projid,
                               .xfs_flags = extra.fsx_xflags & XFS_ONLY_FLAGS,
                               .extent_size = extra.fsx_extsize,
                               .cow_extent_size = extra.fsx_cowextsize};
    if ((id_is_subvolume(tree, id) && read_subvolume(fd, &fixed) < 0) || list_names(fd, found, &names) < 0)
        return -1;
    text_add(out, &fixed, sizeof(fixed));
    FOR_EACH (name, &names) {
        ssize_t size = getxattr(path_of(fd).text, *name, value, sizeof(value));
        uint8_t field[4];
        if (size < 0 && errno == ENODATA)
            continue;
        if (size < 0)
            return -1;
        put_le(field, sizeof(field), (uint64_t)size);
        text_add(out, *name, strlen(*name) + 1);
        text_add(out, field, sizeof(field));
        text_add(out, value, (size_t)size);
    }
    return 0;
}

void attributes_make_common(struct text *attributes)
{
    struct attributes *fixed = (void *)attributes->data;
    char *kept = attributes->data + sizeof(*fixed);
    fixed->flags &= COMMON_FLAGS | FS_ENCRYPT_FL | FS_VERITY_FL; /* those two are refused by name */
    fixed->project = fixed->xfs_flags = fixed->extent_size = fixed->cow_extent_size = 0;
    fixed->is_read_only = fixed->is_default = 0;
    for (const char *name = kept, *end = attributes->data + attributes->size; name < end;) {
        size_t size = strlen(name) + 1 + 4 + (size_t)get_le(name + strlen(name) + 1, 4);
        if (!starts_with(name, "btrfs."))
            kept = (char *)memmove(kept, name, size) + size;
        name += size;
    }
    attributes->size = (size_t)(kept - attributes->data);
}

int attributes_set_flags(const struct tree *tree, int fd, const struct attributes *wanted)
{
    struct fsxattr present;
    if (flags_change(fd, COPIED_FLAGS, wanted->flags) < 0)
        return -1;
    if (!tree->kind->has_projects)
        return 0;
    if (ioctl(fd, FS_IOC_FSGETXATTR, &present) < 0)
        return wanted->project ? -1 : 0;
    struct fsxattr extra = present;
    extra.fsx_projid = wanted->project;
    extra.fsx_xflags = (extra.fsx_xflags & ~(uint32_t)XFS_ONLY_FLAGS) | wanted->xfs_flags;
    extra.fsx_extsize = wanted->extent_size;
    extra.fsx_cowextsize = wanted->cow_extent_size;
    return memcmp(&extra, &present, sizeof(extra)) == 0 ? 0 : ioctl(fd, FS_IOC_FSSETXATTR, &extra);
}

static int set_extended(int fd, const struct stat *found, const char *next, const char *end)
{
    AUTO(strings_free) struct strings present = {0};
    if (list_names(fd, found, &present) < 0)
        return -1;
    /* All go first, since the old and the new may not fit together. */
    FOR_EACH (name, &present)
        if (removexattr(path_of(fd).text, *name) < 0 && errno != ENODATA && !starts_with(*name, "security."))
            return -1;
    while (next < end) {
        const char *name = next, *field = name + strlen(name) + 1;
        size_t size = (size_t)get_le(field, 4);
        if (setxattr(path_of(fd).text, name, field + 4, size, 0) < 0)
            return -1;
        next = field + 4 + size;
    }
    return 0;
}

/* In this order: a new owner takes away capabilities and set-ID bits, and an ACL changes the mode. */
int attributes_set(const struct tree *tree, int fd, const struct stat *found, const void *data, size_t size)
{
    struct attributes wanted;
    memcpy(&wanted, data, sizeof(wanted));
    const struct timespec times[] = {{(time_t)wanted.times[0][0], (long)wanted.times[0][1]},
                                     {(time_t)wanted.times[1][0], (long)wanted.times[1][1]}};
    if ((found->st_uid != wanted.owner || found->st_gid != wanted.group) &&
        fchownat(fd, "", wanted.owner, wanted.group, AT_EMPTY_PATH) < 0)
        return -1;
    if (set_extended(fd, found, (const char *)data + sizeof(wanted), (const char *)data + size) < 0)
        return -1;
    if (is_plain(found))
        return fchmod(fd, wanted.mode & 07777) < 0 || attributes_set_flags(tree, fd, &wanted) < 0
                   ? -1
                   : futimens(fd, times);
    if (!S_ISLNK(found->st_mode) && chmod(path_of(fd).text, wanted.mode & 07777) < 0)
        return -1;
    return utimensat(AT_FDCWD, path_of(fd).text, times, 0);
}
