/* Giving an earlier copy the features and settings that its source has gained since. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "fs/ext.h"

#include <e2p/e2p.h>
#include <string.h>

/* Each allows files that were not possible before, and takes only its bit in the superblock. */
#define FOLLOWING                                                                                            \
    ARGV("ea_inode", "large_dir", "large_file", "huge_file", "dir_nlink", "ext_attr", "extent", "project",   \
         "casefold", "encrypt", "verity")
/* These say how files are stored, and neither a file nor a mount option depends on them. */
#define INVISIBLE                                                                                            \
    ARGV("64bit", "dir_index", "extra_isize", "fast_commit", "filetype", "flex_bg", "inline_data",           \
         "meta_bg", "metadata_csum", "metadata_csum_seed", "mmp", "orphan_file", "resize_inode",             \
         "sparse_super", "sparse_super2", "stable_inodes", "uninit_bg")

static uint32_t *mask_of(struct ext2_super_block *super, int kind)
{
    return kind == E2P_FEATURE_COMPAT     ? &super->s_feature_compat
           : kind == E2P_FEATURE_INCOMPAT ? &super->s_feature_incompat
                                          : &super->s_feature_ro_compat;
}

void ext_list_features(struct ext2_super_block *super, struct strings *names)
{
    for (int kind = 0; kind < 3; kind++)
        for (uint32_t bit = 1; bit; bit <<= 1) {
            const char *name = *mask_of(super, kind) & bit ? e2p_feature2string(kind, bit) : NULL;
            /* These two are states, not features. Old libraries know the second only by its number. */
            if (name && !streq(name, "needs_recovery") && !streq(name, "orphan_present") &&
                !streq(name, "FEATURE_R16"))
                strings_add(names, name);
        }
}

/* All that tune2fs sets, and mke2fs is not told. */
static void take_settings(const struct ext2_super_block *model, struct ext2_super_block *super)
{
    super->s_default_mount_opts = model->s_default_mount_opts;
    memcpy(super->s_mount_opts, model->s_mount_opts, sizeof(super->s_mount_opts));
    super->s_errors = model->s_errors;
    super->s_max_mnt_count = model->s_max_mnt_count;
    super->s_checkinterval = model->s_checkinterval;
    super->s_def_resuid = model->s_def_resuid;
    super->s_def_resgid = model->s_def_resgid;
    super->s_def_hash_version = model->s_def_hash_version;
    super->s_raid_stride = model->s_raid_stride;
    super->s_raid_stripe_width = model->s_raid_stripe_width;
    super->s_mmp_update_interval = model->s_mmp_update_interval;
}

/* A root is first mounted by these, and a remount with fstab's options cannot change the journal's mode. */
static bool mounts_alike(const struct ext2_super_block *a, const struct ext2_super_block *b)
{
    return !((a->s_default_mount_opts ^ b->s_default_mount_opts) & EXT3_DEFM_JMODE) &&
           strncmp((const char *)a->s_mount_opts, (const char *)b->s_mount_opts, sizeof(a->s_mount_opts)) ==
               0;
}

int ext_follow(const struct region *region, const struct ext2_super_block *model, const struct strings *names)
{
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    AUTO(ext_release) ext2_filsys fs = NULL;
    TRY(loop_open(region->medium, region->start, region->size, true, &loop));
    /* A later replay would put the old superblock back. */
    TRY(run(
        &(struct run){.argv = ARGV("e2fsck", "-p", "-E", "journal_only", loop.node), .highest_success = 3}));
    TRY(ext_failure(ext2fs_open(loop.node, EXT2_FLAG_RW | EXT2_FLAG_64BITS | EXT2_FLAG_SKIP_MMP, 0, 0,
                                unix_io_manager, &fs),
                    "open the copy"));
    FOR_EACH (name, names) {
        int kind;
        unsigned bit;
        if (e2p_string2feature(*name, &kind, &bit) == 0)
            *mask_of(fs->super, kind) |= bit;
    }
    take_settings(model, fs->super);
    if (strings_contain(names, "casefold")) {
        fs->super->s_encoding = model->s_encoding;
        fs->super->s_encoding_flags = model->s_encoding_flags;
    }
    fs->flags &= ~EXT2_FLAG_MASTER_SB_ONLY;
    ext2fs_mark_super_dirty(fs);
    TRY(ext_failure(ext2fs_close_free(&fs), "update the copy's superblock"));
    return loop_flush(&loop);
}

int ext_match_features(const struct region *model, const struct region *region, bool writes)
{
    struct fs_reader readers[] = {region_reader(model), region_reader(region)};
    AUTO(ext_release) ext2_filsys source = NULL;
    AUTO(ext_release) ext2_filsys copy = NULL;
    AUTO(strings_free) struct strings wanted = {0};
    AUTO(strings_free) struct strings settled = {0};
    AUTO(strings_free) struct strings following = {0};
    AUTO(strings_free) struct strings missing = {0};
    TRY(ext_open(&readers[0], EXT2_FLAG_SUPER_ONLY | EXT2_FLAG_IGNORE_CSUM_ERRORS, &source));
    TRY(ext_open(&readers[1], EXT2_FLAG_SUPER_ONLY | EXT2_FLAG_IGNORE_CSUM_ERRORS, &copy));
    ext_list_features(source->super, &wanted);
    ext_list_features(copy->super, &settled);
    strings_add_all(&settled, INVISIBLE);
    strings_add_all(&following, FOLLOWING);
    FOR_EACH (name, &wanted) {
        if (strings_contain(&settled, *name))
            continue;
        if (!strings_contain(&following, *name))
            return with_remedy(refuse_feature(*name),
                               "Run 'tune2fs -O %s' on that partition of the target, or make a new clone.",
                               *name);
        strings_add(&missing, *name);
    }
    bool differs = missing.count || !mounts_alike(source->super, copy->super);
    return differs && writes ? ext_follow(region, source->super, &missing) : differs;
}
