#include "bootshift/base/metadata.h"

#include "bootshift/base/error.h"
#include "bootshift/base/text.h"

#include <errno.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define KEPT_FLAGS (FS_NODUMP_FL | FS_NOATIME_FL | FS_SYNC_FL)

/* A kernel with SELinux makes this up for a file that has no label. */
static bool is_placeholder(const char *label)
{
    return strstr(label, ":unlabeled_t");
}

char *label_read(const char *path)
{
    char label[4096] = {0};
    return lgetxattr(path, LABEL_ATTRIBUTE, label, sizeof(label) - 1) <= 0 || is_placeholder(label)
               ? NULL
               : xstrdup(label);
}

static bool was_declined(void)
{
    return errno == EPERM || errno == ENOTSUP || errno == ENOSYS || (errno == EACCES && geteuid() != 0);
}

int label_inherit(int fd, const char *directory, const char *name)
{
    AUTO_FREE char *inside = xformat("%s/.", directory);
    AUTO_FREE char *label = fgetxattr(fd, LABEL_ATTRIBUTE, NULL, 0) < 0 ? label_read(inside) : NULL;
    return label && fsetxattr(fd, LABEL_ATTRIBUTE, label, strlen(label) + 1, 0) < 0 && !was_declined()
               ? fail_errno("cannot give %s the SELinux label %s", name, label)
               : 0;
}

static int copy_attribute(int from, int to, const char *key, const char *name)
{
    AUTO_FREE char *value = xalloc(XATTR_SIZE_MAX + 1);
    /* These vouch for the old content. */
    if (streq(key, "security.ima") || streq(key, "security.evm") || streq(key, CHECKSUM_ATTRIBUTE))
        return 0;
    ssize_t size = fgetxattr(from, key, value, XATTR_SIZE_MAX);
    if (size >= 0 && streq(key, LABEL_ATTRIBUTE) && is_placeholder(value))
        return 0;
    if ((size < 0 || fsetxattr(to, key, value, (size_t)size, 0) < 0) && errno != ENODATA && !was_declined())
        return fail_errno("cannot keep the attribute %s of %s", key, name);
    return 0;
}

static int copy_flags(int from, int to, const char *name)
{
    int wanted = 0, present = 0;
    if (ioctl(from, FS_IOC_GETFLAGS, &wanted) < 0 || !(wanted & KEPT_FLAGS))
        return 0;
    if ((ioctl(to, FS_IOC_GETFLAGS, &present) < 0 ||
         ioctl(to, FS_IOC_SETFLAGS, &(int){present | (wanted & KEPT_FLAGS)}) < 0) &&
        !was_declined())
        return fail_errno("cannot keep the flags of %s", name);
    return 0;
}

/* The mode comes last: a change of owner clears part of it, and it opens the file to others. */
int metadata_copy(int from, int to, const char *name)
{
    AUTO_FREE char *keys = xalloc(XATTR_LIST_MAX);
    struct stat old;
    if (fstat(from, &old) < 0 || (fchown(to, old.st_uid, old.st_gid) < 0 && !was_declined()))
        return fail_errno("cannot keep the owner of %s", name);
    /* The new file may have got an ACL from its directory. */
    if (fremovexattr(to, ACL_ATTRIBUTE) < 0 && errno != ENODATA && !was_declined())
        return fail_errno("cannot keep the ACL of %s", name);
    ssize_t size = flistxattr(from, keys, XATTR_LIST_MAX);
    if (size < 0 && !was_declined())
        return fail_errno("cannot list the attributes of %s", name);
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(keys + at) + 1)
        TRY(copy_attribute(from, to, keys + at, name));
    TRY(copy_flags(from, to, name));
    return fchmod(to, old.st_mode & 07777) < 0 && !was_declined()
               ? fail_errno("cannot keep the mode of %s", name)
               : 0;
}
