/* What the blocks of a mounted ext filesystem say of its inodes. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "fs/ext.h"

#include <string.h>

#define BYTES_A_READ (256 * KIB)
#define ORPHAN_FILE_FIELD 0x280 /* of the superblock; older headers lack it */

bool ext_inode_is_hidden(const struct ext2_super_block *super, uint64_t number, uint64_t flags)
{
    return (number < EXT2_FIRST_INODE(super) && number != EXT2_ROOT_INO) ||
           number == super->s_prj_quota_inum ||
           number == get_le((const char *)super + ORPHAN_FILE_FIELD, 4) || flags & EXT4_EA_INODE_FL;
}

static void add_live_inodes(ext2_filsys fs, const char *table, size_t size, uint64_t first,
                            struct extents *out)
{
    const struct ext2_super_block *super = fs->super;
    for (size_t at = 0; at < size; at += EXT2_INODE_SIZE(super), first++) {
        const char *inode = table + at;
        bool is_hidden =
            ext_inode_is_hidden(super, first, get_le(inode + offsetof(struct ext2_inode, i_flags), 4));
        if (!is_hidden && get_le(inode + offsetof(struct ext2_inode, i_links_count), 2))
            extents_add(out, first, 1);
    }
}

int ext_changed_inodes(const struct fs_reader *reader, struct extents *marks, struct extents *inodes)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO_FREE char *buffer = xalloc_aligned(BYTES_A_READ);
    AUTO(extents_free) struct extents unused = {0};
    TRY(ext_open(reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    uint64_t in_group = fs->super->s_inodes_per_group, inode_size = EXT2_INODE_SIZE(fs->super);
    FOR_EACH (range, inodes)
        for (uint64_t index = range->start - 1; index < range->end - 1; index++)
            extents_add(marks,
                        ext2fs_inode_table_loc(fs, (dgrp_t)(index / in_group)) * fs->blocksize +
                            index % in_group * inode_size,
                        inode_size);
    extents_free(inodes);
    extents_align(marks, fs->blocksize);
    for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
        uint64_t table = ext2fs_inode_table_loc(fs, group) * fs->blocksize;
        uint64_t end = table + (uint64_t)fs->inode_blocks_per_group * fs->blocksize;
        uint64_t used_end = end - ext_unused_table_blocks(fs, group) * fs->blocksize;
        for (size_t i = extents_first_past(marks, table); i < marks->count && marks->items[i].start < end;
             i++) {
            uint64_t at = max_u64(marks->items[i].start, table), stop = min_u64(marks->items[i].end, end);
            for (size_t size; at < min_u64(stop, used_end); at += size) {
                size = (size_t)min_u64(BYTES_A_READ, min_u64(stop, used_end) - at);
                TRY(reader->read(reader->context, buffer, size, at));
                add_live_inodes(fs, buffer, size, group * in_group + (at - table) / inode_size + 1, inodes);
            }
            extents_add(&unused, at, stop - at);
        }
    }
    extents_free(marks);
    extents_unite(marks, &unused);
    return 0;
}

/* mke2fs draws the seed of the directory hashes at random, and no tool changes it. */
int ext_are_twins(const struct region *a, const struct region *b)
{
    struct fs_reader readers[] = {region_reader(a), region_reader(b)};
    char seeds[2][16];
    for (size_t i = 0; i < 2; i++)
        TRY(readers[i].read(readers[i].context, seeds[i], sizeof(seeds[i]),
                            SUPERBLOCK_OFFSET + offsetof(struct ext2_super_block, s_hash_seed)));
    return !is_all_zero(seeds[0], sizeof(seeds[0])) && memcmp(seeds[0], seeds[1], sizeof(seeds[0])) == 0;
}
