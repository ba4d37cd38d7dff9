/* What the inode tables say of the files. A walk through the kernel costs far more. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "fs/ext.h"

#include <stddef.h>
#include <string.h>

#define ORPHAN_FILE_FIELD 0x280 /* of the superblock; older headers lack it */
#define FIELD(inode, name)                                                                                   \
    get_le((inode) + offsetof(struct ext2_inode_large, name), sizeof(((struct ext2_inode_large *)0)->name))

struct scan {
    ext2_filsys fs;
    const struct fs_reader *reader;
    inode_visitor *visit;
    void *context;
    bool *has_damage; /* NULL where checksums are not looked at */
};

static uint64_t orphan_file_of(const struct ext2_super_block *super)
{
    return get_le((const char *)super + ORPHAN_FILE_FIELD, 4);
}

/* Whether it is one of those that the filesystem keeps for itself. */
static bool is_hidden(const struct ext2_super_block *super, uint64_t number)
{
    return (number < EXT2_FIRST_INODE(super) && number != EXT2_ROOT_INO) ||
           number == super->s_prj_quota_inum || number == orphan_file_of(super);
}

/* A small inode lacks the field at `extra`, and so has whole seconds only. */
static struct timespec time_of(const char *inode, size_t size, uint64_t seconds, size_t extra)
{
    bool has_extra = size > EXT2_GOOD_OLD_INODE_SIZE &&
                     EXT2_GOOD_OLD_INODE_SIZE + FIELD(inode, i_extra_isize) >= extra + 4;
    uint64_t bits = has_extra ? get_le(inode + extra, 4) : 0;
    return (struct timespec){(time_t)((int32_t)seconds + (int64_t)((bits & EXT4_EPOCH_MASK) << 32)),
                             (long)(bits >> EXT4_EPOCH_BITS)};
}

static void visit_inode(const struct scan *scan, char *inode, uint64_t number)
{
    size_t size = EXT2_INODE_SIZE(scan->fs->super);
    if (!FIELD(inode, i_links_count) || FIELD(inode, i_flags) & EXT4_EA_INODE_FL ||
        is_hidden(scan->fs->super, number))
        return;
    if (scan->has_damage && !ext2fs_inode_csum_verify(scan->fs, (ext2_ino_t)number, (void *)inode))
        *scan->has_damage = true;
    const struct stat found = {.st_ino = number,
                               .st_mode = (mode_t)FIELD(inode, i_mode),
                               .st_nlink = (nlink_t)FIELD(inode, i_links_count),
                               .st_size = (off_t)(FIELD(inode, i_size) | FIELD(inode, i_size_high) << 32),
                               .st_ctim = time_of(inode, size, FIELD(inode, i_ctime),
                                                  offsetof(struct ext2_inode_large, i_ctime_extra)),
                               .st_mtim = time_of(inode, size, FIELD(inode, i_mtime),
                                                  offsetof(struct ext2_inode_large, i_mtime_extra))};
    scan->visit(scan->context, &found, FIELD(inode, i_generation));
}

static void add_places(ext2_filsys fs, const struct extents *numbers, struct extents *ranges)
{
    uint64_t in_group = fs->super->s_inodes_per_group, size = EXT2_INODE_SIZE(fs->super);
    FOR_EACH (range, numbers)
        for (uint64_t index = range->start - 1; index < min_u64(range->end - 1, fs->super->s_inodes_count);
             index++)
            extents_add(ranges,
                        ext2fs_inode_table_loc(fs, (dgrp_t)(index / in_group)) * fs->blocksize +
                            index % in_group * size,
                        size);
}

/*
 * The inodes past these hold whatever the disk did, which under encryption is noise. Asked to open one, the
 * kernel marks the filesystem as damaged.
 */
static uint64_t count_handed_out(ext2_filsys fs, dgrp_t group)
{
    uint64_t all = fs->super->s_inodes_per_group;
    uint64_t unused = ext2fs_has_group_desc_csum(fs) ? ext2fs_bg_itable_unused(fs, group) : 0;
    return unused <= all ? all - unused : all;
}

/* Adds to `unused` what the ranges cover of the tables' unused ends. */
static int scan_ranges(const struct scan *scan, struct extents *ranges, struct extents *unused)
{
    ext2_filsys fs = scan->fs;
    AUTO_FREE char *buffer = xalloc_aligned((size_t)MIB);
    size_t inode_size = EXT2_INODE_SIZE(fs->super);
    extents_align(ranges, fs->blocksize);
    for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
        uint64_t table = ext2fs_inode_table_loc(fs, group) * fs->blocksize;
        uint64_t end = table + (uint64_t)fs->inode_blocks_per_group * fs->blocksize;
        uint64_t used_end = end - ext_unused_table_blocks(fs, group) * fs->blocksize;
        uint64_t handed_out = count_handed_out(fs, group);
        uint64_t first = (uint64_t)group * fs->super->s_inodes_per_group + 1;
        for (size_t i = extents_first_past(ranges, table); i < ranges->count && ranges->items[i].start < end;
             i++) {
            uint64_t at = max_u64(ranges->items[i].start, table), stop = min_u64(ranges->items[i].end, end);
            for (size_t size; at < min_u64(stop, used_end); at += size) {
                size = (size_t)min_u64(MIB, min_u64(stop, used_end) - at);
                TRY(scan->reader->read(scan->reader->context, buffer, size, at));
                for (size_t done = 0; done < size; done += inode_size) {
                    uint64_t index = (at - table + done) / inode_size;
                    if (index < handed_out)
                        visit_inode(scan, buffer + done, first + index);
                    else if (FIELD(buffer + done, i_links_count))
                        extents_add(unused, at + done, inode_size);
                }
            }
            extents_add(unused, at, stop - at);
        }
    }
    return 0;
}

int ext_read_inodes(const struct fs_reader *reader, const struct inode_choice *choice, inode_visitor *visit,
                    void *context)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO(extents_free) struct extents ranges = {0};
    AUTO(extents_free) struct extents unused = {0};
    TRY(ext_open(reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    /* Without the count of unused inodes, this would read far more than the kernel does. */
    if (!ext2fs_has_group_desc_csum(fs))
        return 0;
    if (!choice)
        extents_add(&ranges, 0, INT64_MAX);
    if (choice && choice->marks)
        extents_unite(&ranges, choice->marks);
    if (choice && choice->numbers)
        add_places(fs, choice->numbers, &ranges);
    /* A walk then finds the damaged file's name. */
    bool has_damage = false;
    TRY(scan_ranges(&(struct scan){fs, reader, visit, context, choice ? NULL : &has_damage}, &ranges,
                    &unused));
    return !has_damage;
}

int ext_number_inodes(const struct fs_reader *reader, struct extents *numbers)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    TRY(ext_open(reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    /* The bitmap does not tell an attribute's inode from a file's. */
    if (!ext2fs_has_group_desc_csum(fs) || ext2fs_has_feature_ea_inode(fs->super))
        return 0;
    AUTO_FREE unsigned char *bits = xalloc_aligned(fs->blocksize);
    uint64_t in_group = min_u64(fs->super->s_inodes_per_group, (uint64_t)fs->blocksize * 8);
    for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
        if (ext_unused_table_blocks(fs, group) == fs->inode_blocks_per_group)
            continue;
        TRY(reader->read(reader->context, bits, fs->blocksize,
                         ext2fs_inode_bitmap_loc(fs, group) * fs->blocksize));
        for (uint64_t i = 0, number = group * in_group + 1; i < in_group; i++, number++)
            if (bits[i / 8] >> i % 8 & 1 && !is_hidden(fs->super, number))
                extents_add(numbers, number, 1);
    }
    return 1;
}

int ext_changed_inodes(const struct fs_reader *reader, const struct inode_choice *choice,
                       inode_visitor *visit, void *context)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    AUTO(extents_free) struct extents unused = {0};
    TRY(ext_open(reader, EXT2_FLAG_IGNORE_CSUM_ERRORS, &fs));
    add_places(fs, choice->numbers, choice->marks);
    TRY(scan_ranges(&(struct scan){fs, reader, visit, context, NULL}, choice->marks, &unused));
    extents_free(choice->marks);
    extents_unite(choice->marks, &unused);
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
