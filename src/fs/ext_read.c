/* Which blocks of an ext filesystem matter. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "fs/ext.h"
#include "fs/free/finders.h"

#include <stdlib.h>
#include <string.h>

/* sparse_super, large_file, huge_file, uninit_bg, dir_nlink, extra_isize and metadata_csum */
#define USUAL_READ_ONLY_FEATURES 0x47b

static void add_blocks(ext2_filsys fs, struct extents *set, blk64_t first, uint64_t count)
{
    extents_add(set, first * fs->blocksize, count * fs->blocksize);
}

static void add_used_blocks(ext2_filsys fs, struct extents *used)
{
    blk64_t last = ext2fs_blocks_count(fs->super) - 1, start, end = fs->super->s_first_data_block;
    add_blocks(fs, used, 0, end + 1);
    while (end <= last && ext2fs_find_first_set_block_bitmap2(fs->block_map, end, last, &start) == 0) {
        if (ext2fs_find_first_zero_block_bitmap2(fs->block_map, start, last, &end) != 0)
            end = last + 1;
        add_blocks(fs, used, start, end - start);
    }
}

uint64_t ext_unused_table_blocks(ext2_filsys fs, dgrp_t group)
{
    if (!ext2fs_has_group_desc_csum(fs))
        return 0;
    uint64_t unused = ext2fs_bg_flags_test(fs, group, EXT2_BG_INODE_UNINIT)
                          ? fs->super->s_inodes_per_group
                          : ext2fs_bg_itable_unused(fs, group);
    return min_u64(unused * EXT2_INODE_SIZE(fs->super) / fs->blocksize, fs->inode_blocks_per_group);
}

/* The kernel reads any inode that a directory names, whatever the descriptor's count says. */
static uint64_t proven_unused_blocks(ext2_filsys fs, dgrp_t group)
{
    uint64_t blocks = ext_unused_table_blocks(fs, group);
    ext2_ino_t last = (group + 1) * fs->super->s_inodes_per_group, used;
    ext2_ino_t count = (ext2_ino_t)(blocks * fs->blocksize / EXT2_INODE_SIZE(fs->super));
    return count && ext2fs_find_first_set_inode_bitmap2(fs->inode_map, last - count + 1, last, &used) == 0
               ? 0
               : blocks;
}

/* Blocks that count as used though nothing ever reads them. */
static void add_idle_metadata(ext2_filsys fs, struct extents *idle)
{
    for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
        blk64_t descriptors;
        ext2fs_super_and_bgd_loc2(fs, group, NULL, &descriptors, NULL, NULL);
        if (group && descriptors && !ext2fs_has_feature_meta_bg(fs->super))
            add_blocks(fs, idle, descriptors + fs->desc_blocks, fs->super->s_reserved_gdt_blocks);
        uint64_t blocks = proven_unused_blocks(fs, group);
        add_blocks(fs, idle, ext2fs_inode_table_loc(fs, group) + fs->inode_blocks_per_group - blocks, blocks);
    }
}

static int add_journal_block(ext2_filsys fs, blk64_t *block, e2_blkcnt_t index, blk64_t parent, int offset,
                             void *body)
{
    (void)parent, (void)offset;
    if (index > 0) /* block 0 is the journal's own superblock */
        add_blocks(fs, body, *block, 1);
    return 0;
}

static bool needs_replay(ext2_filsys fs)
{
    return ext2fs_has_feature_journal_needs_recovery(fs->super);
}

int ext_has_logged_writes(const struct region *region)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    struct fs_reader reader = region_reader(region);
    TRY(ext_open(&reader, EXT2_FLAG_SUPER_ONLY | EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    return needs_replay(fs);
}

static int map_filesystem(ext2_filsys fs, struct fs_map *out)
{
    AUTO(extents_free) struct extents idle = {0};
    TRY(ext_failure(ext2fs_check_desc(fs), "trust the ext filesystem's group descriptors"));
    TRY(ext_failure(ext2fs_read_bitmaps(fs), "read the ext filesystem's bitmaps"));
    if (ext2fs_has_feature_journal(fs->super) && fs->super->s_journal_inum)
        TRY(ext_failure(ext2fs_block_iterate3(fs, fs->super->s_journal_inum,
                                              BLOCK_FLAG_READ_ONLY | BLOCK_FLAG_DATA_ONLY, NULL,
                                              add_journal_block, &out->zeroed),
                        "find the ext filesystem's journal"));
    add_used_blocks(fs, &out->needed);
    add_idle_metadata(fs, &idle);
    out->inode_size = EXT2_INODE_SIZE(fs->super);
    for (dgrp_t group = 0; group < fs->group_desc_count; group++)
        add_blocks(fs, &out->inode_tables, ext2fs_inode_table_loc(fs, group),
                   fs->inode_blocks_per_group - proven_unused_blocks(fs, group));
    extents_unite(&idle, &out->zeroed);
    extents_subtract(&out->needed, &idle);
    return 0;
}

int ext_map(const struct fs_reader *reader, bool settled, struct fs_map *out)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    TRY(ext_open(reader, settled ? 0 : EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    if (settled && needs_replay(fs))
        return fail("the ext filesystem's journal is not empty, so it is in use after all");
    return map_filesystem(fs, out);
}

int ext_find_free(const struct medium *medium, const struct partition *partition, struct free_space *out)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO(fs_map_free) struct fs_map map = {0};
    AUTO(extents_free) struct extents used = {0};
    struct region region = region_of(medium, partition);
    struct fs_reader reader = region_reader(&region);
    TRY(ext_open(&reader, 0, &fs));
    if (needs_replay(fs) || fs->super->s_state & EXT2_ERROR_FS || !(fs->super->s_state & EXT2_VALID_FS))
        return fail("the ext filesystem is not clean, so its bitmaps cannot be trusted");
    TRY(map_filesystem(fs, &map));
    add_used_blocks(fs, &used);
    add_blocks(fs, &out->unused, 0, ext2fs_blocks_count(fs->super));
    extents_subtract(&out->unused, &used);
    extents_unite(&out->journal, &map.zeroed);
    return 0;
}

int ext_describe(const struct fs_reader *reader, struct fs_facts *out)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    TRY(ext_open(reader, EXT2_FLAG_SUPER_ONLY | EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    out->size = ext2fs_blocks_count(fs->super) * fs->blocksize;
    out->most_files = fs->super->s_inodes_count;
    out->history = (struct fs_history){fs->super->s_lastcheck, fs->super->s_kbytes_written};
    return 0;
}

int ext_survey(const struct fs_reader *reader, bool live, struct fs_facts *out)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO(fs_map_free) struct fs_map map = {0};
    AUTO(extents_free) struct extents swap = {0};
    TRY(ext_open(reader, live ? EXT2_FLAG_IGNORE_CSUM_ERRORS : 0, &fs));
    struct ext2_super_block *super = fs->super;
    if (ext2fs_has_feature_journal(super) && !super->s_journal_inum)
        return refuse("its journal is on another device");
    /* resize2fs stops at 2^32 blocks without the 64bit feature, and always at 2^32 inodes. */
    uint64_t most_blocks = (uint64_t)(UINT32_MAX / super->s_inodes_per_group) * super->s_blocks_per_group;
    *out = (struct fs_facts){
        .size = ext2fs_blocks_count(super) * fs->blocksize,
        .file_count = super->s_inodes_count - super->s_free_inodes_count,
        .largest_size =
            min_u64(most_blocks, ext2fs_has_feature_64bit(super) ? UINT64_MAX : UINT32_MAX) * fs->blocksize,
        .unit = fs->blocksize,
        .unclean = (super->s_state & EXT2_ERROR_FS) ||
                   (!live && (needs_replay(fs) || !(super->s_state & EXT2_VALID_FS))),
        .fixed_uuid = super->s_feature_compat & 0x0800, /* stable_inodes */
        .fixed_size = ext2fs_has_feature_bigalloc(super),
        .may_hold_unportable = ext2fs_has_feature_encrypt(super) || ext2fs_has_feature_verity(super),
        .is_unwritable = ext2fs_has_feature_readonly(super) || ext2fs_has_feature_shared_blocks(super),
        .may_be_unwritable = super->s_feature_ro_compat & ~(uint32_t)USUAL_READ_ONLY_FEATURES,
    };
    if (out->size > reader->size)
        return with_remedy(refuse("its filesystem is larger than the partition"), "Check it with e2fsck -f.");
    out->unclean |= map_filesystem(fs, &map) < 0;
    out->data = extents_size(&map.needed);
    if (!out->unclean)
        ext_find_usual_swap(fs, &swap);
    extents_subtract(&map.needed, &swap);
    out->needed = extents_size(&map.needed);
    if (out->unclean)
        out->data = (ext2fs_blocks_count(super) - ext2fs_free_blocks_count(super)) * fs->blocksize;
    return 0;
}
