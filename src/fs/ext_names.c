/* Which files of a damaged ext filesystem have bytes in some ranges. What cannot be read is passed over. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "fs/ext.h"

#define NAME_LIMIT 20000
#define BLOCKS_A_READ 64

struct search {
    ext2_filsys fs;
    struct extents *ranges;
    struct extents hit, directories; /* inodes */
    ext2_ino_t inode;                /* the one being looked into */
    struct strings *paths;
};

static void search_free(struct search *search)
{
    ext_release(&search->fs);
    extents_free(&search->hit);
    extents_free(&search->directories);
}

static int check_block(ext2_filsys fs, blk64_t *block, e2_blkcnt_t index, blk64_t parent, int offset,
                       void *context)
{
    (void)index, (void)parent, (void)offset;
    struct search *search = context;
    if (!extents_touch(search->ranges, *block * fs->blocksize, fs->blocksize))
        return 0;
    extents_add(&search->hit, search->inode, 1);
    return BLOCK_ABORT;
}

static void check_inode(struct search *search, struct ext2_inode *inode)
{
    ext2_filsys fs = search->fs;
    blk64_t attributes = ext2fs_file_acl_block(fs, inode);
    if (LINUX_S_ISDIR(inode->i_mode))
        extents_add(&search->directories, search->inode, 1);
    if (attributes)
        check_block(fs, &attributes, 0, 0, 0, search);
    if (ext2fs_inode_has_valid_blocks2(fs, inode))
        ext2fs_block_iterate3(fs, search->inode, BLOCK_FLAG_READ_ONLY, NULL, check_block, search);
}

static int check_group(struct search *search, dgrp_t group)
{
    ext2_filsys fs = search->fs;
    uint64_t size = EXT2_INODE_SIZE(fs->super), count = fs->super->s_inodes_per_group;
    uint64_t table = ext2fs_inode_table_loc(fs, group) * fs->blocksize;
    ext2_inode_scan scan;
    struct ext2_inode inode;
    for (uint64_t i = 0; i < count && extents_touch(search->ranges, table, count * size); i++)
        if (extents_touch(search->ranges, table + i * size, size))
            extents_add(&search->hit, group * count + i + 1, 1);
    if (ext_unused_table_blocks(fs, group) == fs->inode_blocks_per_group)
        return 0;
    TRY(ext_failure(ext2fs_open_inode_scan(fs, BLOCKS_A_READ, &scan), "list the inodes"));
    bool is_placed = ext2fs_inode_scan_goto_blockgroup(scan, (int)group) == 0;
    while (is_placed && ext2fs_get_next_inode(scan, &search->inode, &inode) == 0 && search->inode &&
           search->inode <= (group + 1) * count)
        if (inode.i_links_count)
            check_inode(search, &inode);
    ext2fs_close_inode_scan(scan);
    return interrupt_check();
}

static int name_entry(struct ext2_dir_entry *entry, int offset, int size, char *block, void *context)
{
    (void)offset, (void)size, (void)block;
    struct search *search = context;
    if (!extents_touch(&search->hit, entry->inode, 1))
        return 0;
    AUTO_FREE char *name = xstrndup(entry->name, (size_t)ext2fs_dirent_name_len(entry));
    AUTO_FREE char *parent = NULL;
    if (!streq(name, ".") && !streq(name, "..") && search->paths->count < NAME_LIMIT) {
        bool is_placed = ext2fs_get_pathname(search->fs, search->inode, 0, &parent) == 0;
        strings_format(search->paths, "%s/%s", !is_placed ? "..." : streq(parent, "/") ? "" : parent, name);
    }
    return 0;
}

int ext_find_files(const struct region *region, struct extents *ranges, struct strings *paths)
{
    struct fs_reader reader = region_reader(region);
    AUTO(search_free) struct search search = {.ranges = ranges, .paths = paths};
    TRY(ext_open(&reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &search.fs));
    for (dgrp_t group = 0; group < search.fs->group_desc_count; group++)
        TRY(check_group(&search, group));
    if (extents_touch(&search.hit, EXT2_ROOT_INO, 1))
        strings_add(paths, "/");
    FOR_EACH (range, &search.directories)
        for (search.inode = (ext2_ino_t)range->start; search.inode < range->end; search.inode++) {
            TRY(interrupt_check());
            ext2fs_dir_iterate(search.fs, search.inode, 0, NULL, name_entry, &search);
        }
    return 0;
}
