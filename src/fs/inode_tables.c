#include "bootshift/fs/inode_tables.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"

#include <fcntl.h>

static int read_cached(void *fd, void *data, size_t size, uint64_t offset)
{
    TRY(interrupt_check());
    return read_exactly(*(int *)fd, data, size, offset, "the filesystem");
}

struct fs_reader cached_reader(const char *node, int *fd)
{
    *fd = node ? open(node, O_RDONLY | O_CLOEXEC) : -1;
    posix_fadvise(*fd, 0, 0, POSIX_FADV_RANDOM); /* or it reads on into the tables' unused ends */
    return (struct fs_reader){read_cached, fd, UINT64_MAX};
}

bool inode_tables_read(const struct filesystem *kind, const char *node, const struct inode_choice *choice,
                       inode_visitor *visit, void *context)
{
    AUTO_CLOSE int fd = -1;
    const struct fs_reader reader = cached_reader(node, &fd);
    return kind->read_inodes && kind->read_inodes(&reader, choice, visit, context) > 0;
}

bool inode_tables_number(const struct filesystem *kind, const char *node, struct extents *numbers)
{
    AUTO_CLOSE int fd = -1;
    const struct fs_reader reader = cached_reader(node, &fd);
    return kind->number_inodes && kind->number_inodes(&reader, numbers) > 0;
}
