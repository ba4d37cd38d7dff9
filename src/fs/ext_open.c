/* Opening an ext filesystem with libext2fs, through our own reader. */
#include "bootshift/base/error.h"
#include "fs/ext.h"

#include <errno.h>
#include <et/com_err.h>
#include <stdlib.h>
#include <string.h>

static struct struct_io_manager reader_manager;
/* libext2fs hands an I/O manager nothing but a name. */
static _Thread_local const struct fs_reader *reader_being_opened;

static errcode_t channel_open(const char *name, int flags, io_channel *out)
{
    (void)flags;
    *out = xalloc(sizeof(**out));
    **out = (struct struct_io_channel){.magic = EXT2_ET_MAGIC_IO_CHANNEL,
                                       .manager = &reader_manager,
                                       .name = xstrdup(name),
                                       .block_size = 1024,
                                       .refcount = 1,
                                       .private_data = (void *)reader_being_opened};
    return 0;
}

static errcode_t channel_close(io_channel channel)
{
    if (--channel->refcount == 0) {
        free(channel->name);
        free(channel);
    }
    return 0;
}

static errcode_t channel_set_block_size(io_channel channel, int size)
{
    channel->block_size = size;
    return 0;
}

static errcode_t channel_read64(io_channel channel, unsigned long long block, int count, void *data)
{
    const struct fs_reader *reader = channel->private_data;
    size_t size = count < 0 ? (size_t)-count : (size_t)count * (size_t)channel->block_size;
    return reader->read(reader->context, data, size, block * (unsigned)channel->block_size) < 0 ? EIO : 0;
}

static errcode_t channel_read(io_channel channel, unsigned long block, int count, void *data)
{
    return channel_read64(channel, block, count, data);
}

static struct struct_io_manager reader_manager = {
    .magic = EXT2_ET_MAGIC_IO_MANAGER,
    .name = "bootshift",
    .open = channel_open,
    .close = channel_close,
    .set_blksize = channel_set_block_size,
    .read_blk = channel_read,
    .read_blk64 = channel_read64,
};

int ext_failure(errcode_t code, const char *action)
{
    if (code == 0)
        return 0;
    initialize_ext2_error_table();
    if (code == EIO || code == EXT2_ET_BLOCK_BITMAP_READ || code == EXT2_ET_INODE_BITMAP_READ)
        return with_remedy(fail("cannot %s: Input/output error", action), RESCUE_REMEDY);
    return with_remedy(fail("cannot %s: %s", action, error_message(code)),
                       "Check it with e2fsck -f, or upgrade e2fsprogs.");
}

int ext_open(const struct fs_reader *reader, int flags, ext2_filsys *out)
{
    return ext_open_at(reader, flags, 0, 0, out);
}

int ext_open_at(const struct fs_reader *reader, int flags, int block, unsigned block_size, ext2_filsys *out)
{
    reader_being_opened = reader;
    errcode_t code = ext2fs_open("source", flags | EXT2_FLAG_64BITS | EXT2_FLAG_SKIP_MMP, block, block_size,
                                 &reader_manager, out);
    reader_being_opened = NULL;
    return ext_failure(code, "read the ext filesystem");
}

void ext_release(ext2_filsys *fs)
{
    if (*fs)
        ext2fs_free(*fs);
    *fs = NULL;
}
