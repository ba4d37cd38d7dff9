#include "fs/backups.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/units.h"
#include "fs/ext.h"
#include "fs/fat.h"

#include <string.h>

#define FAT_BACKUP_SECTOR 6
#define BTRFS_FIRST (64 * KIB)
#define BTRFS_SECOND (64 * MIB)
#define BTRFS_SUPERBLOCK_SIZE 4096

enum btrfs_field {
    BTRFS_CHECKED = 0x20,
    BTRFS_OWN_PLACE = 0x30,
    BTRFS_MAGIC = 0x40,
    BTRFS_DEVICE_SIZE = 0xd1,
};

void mend_add(struct patches *mends, const struct region *region, uint64_t offset, const void *data,
              size_t size)
{
    struct patch *patch = LIST_APPEND(mends);
    patch->offset = region->start + offset;
    text_add(&patch->bytes, data, size);
}

static bool read_at(const struct region *region, void *data, size_t size, uint64_t offset)
{
    struct fs_reader reader = region_reader(region);
    return reader.read(reader.context, data, size, offset) == 0;
}

static bool open_ext_backup(const struct fs_reader *reader, unsigned block_size, unsigned group,
                            ext2_filsys *out)
{
    uint64_t group_blocks = UINT64_C(8) * block_size, block = group * group_blocks + (block_size == KIB);
    struct ext2_super_block super;
    return reader->read(reader->context, &super, sizeof(super), block * block_size) == 0 &&
           super.s_magic == EXT2_SUPER_MAGIC && super.s_blocks_per_group == group_blocks &&
           super.s_block_group_nr == group && ext2fs_blocks_count(&super) <= reader->size / block_size &&
           ext_open_at(reader, 0, (int)block, block_size, out) == 0;
}

/* The backups are as old as the filesystem's size. Only the first descriptors know which inodes are unused.
 */
static void mend_descriptors(ext2_filsys fs, const struct region *region, struct patches *mends)
{
    size_t size = EXT2_DESC_SIZE(fs->super), in_block = fs->blocksize / size;
    AUTO_FREE char *first = xalloc(fs->blocksize);
    AUTO_FREE char *backup = xalloc(size);
    for (dgrp_t index = 0; index < fs->desc_blocks; index++) {
        uint64_t offset =
            ext2fs_descriptor_block_loc2(fs, fs->super->s_first_data_block, index) * fs->blocksize;
        char *block = (char *)fs->group_desc + (size_t)index * fs->blocksize;
        bool is_sound = read_at(region, first, fs->blocksize, offset);
        if (!is_sound)
            memset(first, 0, fs->blocksize);
        for (size_t i = 0; i < in_block && index * in_block + i < fs->group_desc_count; i++) {
            dgrp_t group = (dgrp_t)(index * in_block + i);
            blk64_t inode_table = ext2fs_inode_table_loc(fs, group);
            memcpy(backup, block + i * size, size);
            memcpy(block + i * size, first + i * size, size);
            if (ext2fs_inode_table_loc(fs, group) == inode_table && ext2fs_group_desc_csum_verify(fs, group))
                continue;
            memcpy(block + i * size, backup, size);
            is_sound = false;
        }
        if (!is_sound)
            mend_add(mends, region, offset, block, fs->blocksize);
    }
}

static void mend_ext(ext2_filsys fs, const struct region *region, struct patches *mends)
{
    struct ext2_super_block *super = fs->super;
    uint64_t free_blocks = 0;
    mend_descriptors(fs, region, mends);
    super->s_free_inodes_count = 0;
    for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
        free_blocks += ext2fs_bg_free_blocks_count(fs, group);
        super->s_free_inodes_count += ext2fs_bg_free_inodes_count(fs, group);
    }
    ext2fs_free_blocks_count_set(super, min_u64(free_blocks, ext2fs_blocks_count(super)));
    super->s_block_group_nr = 0;
    /* So every sector is copied, and e2fsck replays whatever the journal holds. */
    super->s_state = EXT2_ERROR_FS;
    if (ext2fs_has_feature_journal(super))
        ext2fs_set_feature_journal_needs_recovery(super);
    ext2fs_superblock_csum_set(fs, super);
    mend_add(mends, region, SUPERBLOCK_OFFSET, super, SUPERBLOCK_SIZE);
}

bool ext_find_backup(const struct region *region, struct patches *mends)
{
    struct fs_reader reader = region_reader(region);
    for (unsigned group = 1; group <= 9; group += 2)
        for (unsigned block_size = 4096; block_size >= KIB; block_size /= 2) {
            AUTO(ext_release) ext2_filsys fs = NULL;
            if (!open_ext_backup(&reader, block_size, group, &fs) || ext2fs_check_desc(fs))
                continue;
            mend_ext(fs, region, mends);
            return true;
        }
    return false;
}

/* Only FAT32 has one. */
bool fat_find_backup(const struct region *region, struct patches *mends)
{
    uint64_t sector = region->medium->sector_size;
    const struct region from_backup = {region->medium, region->start + FAT_BACKUP_SECTOR * sector,
                                       region->size};
    struct fs_reader reader = region_reader(&from_backup);
    struct fat_geometry fat;
    if (fat_read_geometry(&reader, &fat) < 0 || fat.bits != 32 || fat.sector != sector ||
        get_le(fat.boot_sector + 50, 2) != FAT_BACKUP_SECTOR || get_be(fat.boot_sector + 510, 2) != 0x55aa)
        return false;
    mend_add(mends, region, 0, fat.boot_sector, sizeof(fat.boot_sector));
    return true;
}

static uint32_t btrfs_checksum(const uint8_t *super)
{
    return ~ext2fs_crc32c_le(UINT32_MAX, super + BTRFS_CHECKED, BTRFS_SUPERBLOCK_SIZE - BTRFS_CHECKED);
}

/* With the usual checksum, CRC-32C. The second copy is as new as the last commit. */
bool btrfs_find_backup(const struct region *region, struct patches *mends)
{
    uint8_t super[BTRFS_SUPERBLOCK_SIZE];
    if (!read_at(region, super, sizeof(super), BTRFS_SECOND) ||
        memcmp(super + BTRFS_MAGIC, "_BHRfS_M", 8) != 0 || get_le(super, 4) != btrfs_checksum(super) ||
        get_le(super + BTRFS_OWN_PLACE, 8) != BTRFS_SECOND ||
        get_le(super + BTRFS_DEVICE_SIZE, 8) > region->size)
        return false;
    put_le(super + BTRFS_OWN_PLACE, 8, BTRFS_FIRST);
    put_le(super, 4, btrfs_checksum(super));
    mend_add(mends, region, BTRFS_FIRST, super, sizeof(super));
    return true;
}
