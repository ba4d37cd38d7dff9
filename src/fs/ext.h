/* Shared by the files for ext2, ext3 and ext4. */
#pragma once

#include "bootshift/fs/filesystem.h"

#include <sys/types.h>

#include <ext2fs/ext2fs.h>

/* For reading, through `reader`, which must outlive the result. */
int ext_open(const struct fs_reader *reader, int flags, ext2_filsys *out);
/* By the backup superblock in that block. */
int ext_open_at(const struct fs_reader *reader, int flags, int block, unsigned block_size, ext2_filsys *out);
void ext_release(ext2_filsys *fs);
int ext_failure(errcode_t code, const char *action);

/* At the end of a group's inode table. */
uint64_t ext_unused_table_blocks(ext2_filsys fs, dgrp_t group);

void ext_list_features(struct ext2_super_block *super, struct strings *names);
/* Gives an unmounted filesystem the model's settings, and the features of those names. */
int ext_follow(const struct region *region, const struct ext2_super_block *model,
               const struct strings *names);
int ext_match_features(const struct region *model, const struct region *region, bool writes);
int ext_find_files(const struct region *region, struct extents *ranges, struct strings *paths);
int ext_read_inodes(const struct fs_reader *reader, const struct inode_choice *choice, inode_visitor *visit,
                    void *context);
int ext_number_inodes(const struct fs_reader *reader, struct extents *numbers);
int ext_warm(const char *node);
int ext_survey(const struct fs_reader *reader, bool live, struct fs_facts *out);
int ext_describe(const struct fs_reader *reader, struct fs_facts *out);
int ext_has_logged_writes(const struct region *region);
int ext_map(const struct fs_reader *reader, bool settled, struct fs_map *out);
void ext_spot_large_files(const struct fs_map *map, const char *table, size_t size, uint64_t offset,
                          struct extents *inodes);
void ext_find_idle(const struct fs_reader *reader, struct extents *inodes, struct extents *idle);
/* The idle blocks of swap files with the usual names, which a plan can find without reading every inode. */
void ext_find_usual_swap(ext2_filsys fs, struct extents *idle);
int ext_changed_inodes(const struct fs_reader *reader, const struct inode_choice *choice,
                       inode_visitor *visit, void *context);
int ext_are_twins(const struct region *a, const struct region *b);
