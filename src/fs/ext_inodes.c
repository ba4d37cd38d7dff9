/* Every file's version, straight from the inode tables. A walk through the kernel costs far more. */
#include "bootshift/base/error.h"
#include "fs/ext.h"

#include <stddef.h>

#define SCAN_BLOCKS 256
#define HAS_FIELD(inode, field)                                                                              \
    (EXT2_GOOD_OLD_INODE_SIZE + (size_t)(inode)->i_extra_isize >=                                            \
     offsetof(struct ext2_inode_large, field) + sizeof((inode)->field))

static struct timespec decode_time(uint32_t seconds, uint32_t extra)
{
    return (struct timespec){(time_t)((int32_t)seconds + ((int64_t)(extra & EXT4_EPOCH_MASK) << 32)),
                             (long)(extra >> EXT4_EPOCH_BITS)};
}

static void scan_close(ext2_inode_scan *scan)
{
    if (*scan)
        ext2fs_close_inode_scan(*scan);
}

int ext_read_inodes(const struct fs_reader *reader, inode_visitor *visit, void *context)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO(scan_close) ext2_inode_scan scan = NULL;
    TRY(ext_open(reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    /* Without the count of unused inodes, this would read far more than the kernel does. */
    if (!ext2fs_has_group_desc_csum(fs))
        return 0;
    TRY(ext_failure(ext2fs_open_inode_scan(fs, SCAN_BLOCKS, &scan), "read the inodes"));
    for (;;) {
        struct ext2_inode_large inode = {0};
        ext2_ino_t number;
        TRY(ext_failure(ext2fs_get_next_inode_full(scan, &number, (struct ext2_inode *)&inode, sizeof(inode)),
                        "read the inodes"));
        if (!number)
            return 1;
        const struct stat found = {
            .st_ino = number,
            .st_mode = inode.i_mode,
            .st_nlink = inode.i_links_count,
            .st_size = (off_t)EXT2_I_SIZE(&inode),
            .st_ctim = decode_time(inode.i_ctime, HAS_FIELD(&inode, i_ctime_extra) ? inode.i_ctime_extra : 0),
            .st_mtim =
                decode_time(inode.i_mtime, HAS_FIELD(&inode, i_mtime_extra) ? inode.i_mtime_extra : 0)};
        if (inode.i_links_count && !ext_inode_is_hidden(fs->super, number, inode.i_flags))
            visit(context, &found, inode.i_generation);
    }
}
