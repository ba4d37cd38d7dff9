/* Left to itself, the kernel reads a tree's directories one block at a time, in the order of their names. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/inode_tables.h"
#include "fs/ext.h"

#include <fcntl.h>

#define READS_AHEAD 8

static int read_into_cache(int fd, struct extents *ranges)
{
    AUTO_FREE char *unused = xalloc(MIB);
    extents_bridge(ranges, CHEAP_GAP);
    const struct extent *ahead = ranges->items;
    FOR_EACH (range, ranges) {
        /* Queued requests spare the disk a pause after each small one. */
        for (; ahead < ranges->items + ranges->count && ahead - range < READS_AHEAD; ahead++)
            posix_fadvise(fd, (off_t)ahead->start, (off_t)min_u64(256 * KIB, ahead->end - ahead->start),
                          POSIX_FADV_WILLNEED);
        for (uint64_t offset = range->start; offset < range->end; offset += MIB) {
            TRY(interrupt_check());
            TRY(read_exactly(fd, unused, (size_t)min_u64(MIB, range->end - offset), offset,
                             "the filesystem"));
        }
    }
    return 0;
}

static int add_block(ext2_filsys fs, blk64_t *block, e2_blkcnt_t index, blk64_t parent, int offset,
                     void *ranges)
{
    (void)index, (void)parent, (void)offset;
    extents_add(ranges, *block * fs->blocksize, fs->blocksize);
    return 0;
}

static void add_directories(ext2_filsys fs, struct extents *ranges)
{
    ext2_inode_scan scan;
    ext2_ino_t number;
    struct ext2_inode inode;
    if (ext2fs_open_inode_scan(fs, 64, &scan) != 0)
        return;
    while (ext2fs_get_next_inode(scan, &number, &inode) == 0 && number)
        if (inode.i_links_count && LINUX_S_ISDIR(inode.i_mode))
            ext2fs_block_iterate3(fs, number, BLOCK_FLAG_READ_ONLY, NULL, add_block, ranges);
    ext2fs_close_inode_scan(scan);
}

int ext_warm(const char *node)
{
    AUTO_CLOSE int fd = -1;
    const struct fs_reader reader = cached_reader(node, &fd);
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO(extents_free) struct extents tables = {0};
    AUTO(extents_free) struct extents directories = {0};
    TRY(ext_open(&reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    /* Without the count of unused inodes, this would read far more than the kernel does. */
    if (!ext2fs_has_group_desc_csum(fs))
        return 0;
    for (dgrp_t group = 0; group < fs->group_desc_count; group++)
        extents_add(&tables, ext2fs_inode_table_loc(fs, group) * fs->blocksize,
                    (fs->inode_blocks_per_group - ext_unused_table_blocks(fs, group)) * fs->blocksize);
    TRY(read_into_cache(fd, &tables));
    add_directories(fs, &directories);
    return read_into_cache(fd, &directories);
}
