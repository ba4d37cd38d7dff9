/* Blocks of ext files that nothing will ever read: preallocated ones, and the bodies of swap files. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/units.h"
#include "fs/ext.h"

/* A closer look costs a card two requests, which is under 1% of reading a file of this size. */
#define LARGE_FILE (4 * MIB)

#define FIELD(inode, name, size) get_le((inode) + offsetof(struct ext2_inode, name), size)

void ext_spot_large_files(const struct fs_map *map, const char *table, size_t size, uint64_t offset,
                          struct extents *inodes)
{
    for (size_t at = 0; at + map->inode_size <= size; at += map->inode_size)
        if (FIELD(table + at, i_blocks, 4) >= LARGE_FILE / 512 && FIELD(table + at, i_links_count, 2) &&
            LINUX_S_ISREG(FIELD(table + at, i_mode, 2)))
            extents_add(inodes, offset + at, map->inode_size);
}

static bool is_swap_file(ext2_filsys fs, ext2_ino_t number, struct ext2_inode *inode)
{
    ext2_file_t file;
    if (!swap_may_be_file((uint32_t)inode_uid(*inode), EXT2_I_SIZE(inode)) ||
        ext2fs_file_open2(fs, number, inode, 0, &file) != 0)
        return false;
    AUTO_FREE char *header = xalloc(SWAP_HEADER_SIZE);
    bool found = ext2fs_file_read(file, header, SWAP_HEADER_SIZE, NULL) == 0 &&
                 swap_fills_file(header, EXT2_I_SIZE(inode));
    ext2fs_file_close(file);
    return found;
}

/* Returns whether it has any. What cannot be made out is not idle, and so gets copied. */
static bool add_idle_blocks(ext2_filsys fs, ext2_ino_t number, struct extents *idle)
{
    struct ext2_inode inode;
    struct ext2fs_extent extent;
    ext2_extent_handle_t tree;
    bool has_any = false;
    if (number < EXT2_FIRST_INODE(fs->super) || ext2fs_read_inode(fs, number, &inode) != 0 ||
        !inode.i_links_count || !LINUX_S_ISREG(inode.i_mode) || !(inode.i_flags & EXT4_EXTENTS_FL) ||
        inode.i_flags & (EXT4_EA_INODE_FL | EXT4_VERITY_FL) ||
        ext2fs_extent_open2(fs, number, &inode, &tree) != 0)
        return false;
    uint64_t body = is_swap_file(fs, number, &inode) ? SWAP_HEADER_SIZE / fs->blocksize : UINT64_MAX;
    for (int move = EXT2_EXTENT_ROOT; ext2fs_extent_get(tree, move, &extent) == 0; move = EXT2_EXTENT_NEXT) {
        uint64_t kept = extent.e_flags & EXT2_EXTENT_FLAGS_UNINIT ? 0 : body - min_u64(body, extent.e_lblk);
        if (extent.e_flags & EXT2_EXTENT_FLAGS_LEAF && kept < extent.e_len) {
            extents_add(idle, (extent.e_pblk + kept) * fs->blocksize, (extent.e_len - kept) * fs->blocksize);
            has_any = true;
        }
    }
    ext2fs_extent_free(tree);
    return has_any;
}

void ext_find_idle(const struct fs_reader *reader, struct extents *inodes, struct extents *idle)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    struct extents with_idle_blocks = {0};
    if (!inodes->count || ext_open(reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs) < 0)
        return;
    uint64_t size = EXT2_INODE_SIZE(fs->super), per_group = fs->super->s_inodes_per_group;
    for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
        uint64_t table = ext2fs_inode_table_loc(fs, group) * fs->blocksize, end = table + per_group * size;
        for (size_t i = extents_first_past(inodes, table); i < inodes->count && inodes->items[i].start < end;
             i++)
            for (uint64_t at = max_u64(inodes->items[i].start, table);
                 at < min_u64(inodes->items[i].end, end); at += size)
                if (add_idle_blocks(fs, (ext2_ino_t)(group * per_group + (at - table) / size + 1), idle))
                    extents_add(&with_idle_blocks, at, size);
    }
    extents_free(inodes);
    *inodes = with_idle_blocks;
}

void ext_find_usual_swap(ext2_filsys fs, struct extents *idle)
{
    static const char *const paths[] = {"/var/swap", "/swapfile", "/swap.img", "/swap"};
    ext2_ino_t number;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (ext2fs_namei(fs, EXT2_ROOT_INO, EXT2_ROOT_INO, paths[i], &number) == 0)
            add_idle_blocks(fs, number, idle);
}
