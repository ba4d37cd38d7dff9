/* Moving a swap file between subvolumes, which no rename can do. Only its header is worth keeping. */
#include "bootshift/base/error.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/labels.h"
#include "bootshift/fs/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* New files inherit that from their directory, also the one that the system makes anew for another size. */
static int keep_blocks_in_place(const struct held_name *file)
{
    AUTO_CLOSE int directory = openat(file->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int flags = 0;
    if (directory < 0 || ioctl(directory, FS_IOC_GETFLAGS, &flags) < 0)
        return -1;
    return ioctl(directory, FS_IOC_SETFLAGS, &(int){(flags & ~FS_COMPR_FL) | FS_NOCOW_FL});
}

int volume_move_swap(struct volume *volume, const char *from, const char *to)
{
    const char *top = volume_directory(volume);
    AUTO(name_close) struct held_name old_name = {0};
    AUTO(name_close) struct held_name new_name = {0};
    AUTO_FREE char *header = xalloc(SWAP_HEADER_SIZE);
    struct stat found;
    if (TRY(volume_kind(volume, from)) != FILE_REGULAR)
        return 0;
    AUTO_CLOSE int old_file =
        name_find_beneath(top, from, &old_name) > 0 ? name_open(&old_name, O_RDONLY) : -1;
    if (old_file < 0 || fstat(old_file, &found) < 0)
        return fail_errno("cannot read %s", from);
    /* Whatever else has that name stays where it is. */
    if (found.st_size < (off_t)SWAP_HEADER_SIZE ||
        read_exactly(old_file, header, SWAP_HEADER_SIZE, 0, from) < 0 ||
        !swap_fills_file(header, (uint64_t)found.st_size))
        return 0;
    TRY(volume_remove(volume, to));
    if (name_find_beneath(top, to, &new_name) <= 0 || keep_blocks_in_place(&new_name) < 0)
        return fail_errno("cannot create %s", to);
    AUTO_CLOSE int new_file = name_open(&new_name, O_WRONLY | O_CREAT | O_EXCL);
    if (new_file < 0 || (errno = posix_fallocate(new_file, 0, found.st_size)))
        return fail_errno("cannot create %s", to);
    TRY(write_exactly(new_file, header, SWAP_HEADER_SIZE, 0, to));
    TRY(close_written(&new_file, to));
    TRY(label_apply(top, to, true));
    return volume_remove(volume, from);
}
