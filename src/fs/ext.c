/* Finishing a copied ext filesystem, and making a new one like another, with e2fsprogs. */
#include "fs/ext.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "fs/free/finders.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FSCK_MENDED 3 /* e2fsck's highest status that leaves no error */
#define FSCK_ERRORS_LEFT 4
#define ORPHAN_FILE_FEATURE 0x1000 /* older headers lack it */
#define LARGE_FILESYSTEM (512 * GIB)

static int fsck(const char *const *argv, int highest_success, struct text *report)
{
    return run(&(struct run){.argv = argv, .output = report, .highest_success = highest_success});
}

static bool used_blocks_were_marked_free(const char *report)
{
    const char *line = strstr(report, "Block bitmap differences:");
    return line && line[strcspn(line, "+\n")] == '+';
}

/* Files that were deleted and still open are no damage, but only the journal's own list of them is replayed.
 */
static bool finds_only_orphans(const char *report)
{
    static const char *const expected[] = {"Pass ",
                                           "Fix? no",
                                           "Clear? no",
                                           "Recreate? no",
                                           "Failed to initialize orphan file",
                                           "Deleted inode ",
                                           "Block bitmap differences:  -",
                                           "Inode bitmap differences:  -",
                                           "Free blocks count wrong",
                                           "Free inodes count wrong",
                                           "Directories count wrong",
                                           "Orphan file (inode ",
                                           "Feature orphan_present is set",
                                           "still has errors",
                                           "non-contiguous)"};
    AUTO(strings_free) struct strings lines = {0};
    strings_split(&lines, report, "\n");
    FOR_EACH (line, &lines) {
        size_t i = 0;
        while (i < COUNT_OF(expected) && !strstr(*line, expected[i]))
            i++;
        if (i == COUNT_OF(expected) || (strstr(*line, "differences") && strchr(*line, '+')))
            return false;
    }
    return strstr(report, "Deleted inode ") || strstr(report, "Orphan file ");
}

/* Looks before it mends: e2fsck would quietly mark as used a block that the copy never got. */
static int check_copy(const struct fs_finish *request, const char *node)
{
    AUTO(text_free) struct text report = {0};
    int status = fsck(ARGV("e2fsck", "-p", "-E", "journal_only", node), FSCK_MENDED, NULL);
    if (status >= 0)
        status = fsck(ARGV("e2fsck", "-fn", node), FSCK_ERRORS_LEFT, &report);
    if (status == 0 || (status < 0 && !request->repair))
        return status;
    if (request->was_mounted && finds_only_orphans(text_string(&report)))
        return fsck(ARGV("e2fsck", "-fy", node), FSCK_MENDED, NULL);
    bool incomplete = !request->copied_whole && used_blocks_were_marked_free(text_string(&report));
    if (incomplete && !request->repair)
        return with_remedy(fault("the source's filesystem is damaged: blocks in use are marked free"),
                           "Run e2fsck -f on the source, or copy every sector with 'bootshift clone --raw'.");
    if (fsck(ARGV("e2fsck", request->repair ? "-fy" : "-fp", node), FSCK_MENDED, NULL) < 0) {
        TRY(interrupt_check());
        return with_remedy(
            with_context(ERROR_FAULT, "the source's filesystem is damaged"),
            "Run e2fsck -f on the source, or let 'bootshift clone --raw --rescue' mend the copy alone.");
    }
    struct note *note = note_add(request->notes, NOTE_WARNING, "source-damaged",
                                 "e2fsck mended errors on the copy; the source still has them");
    if (incomplete)
        note_set_remedy(
            note, "Some used blocks were marked free and so not copied. --raw --rescue copies them too.");
    return 0;
}

/* Tells tune2fs and resize2fs of the check, whatever the clock says, and the kernel of the skipped inode
 * tables. */
static int mark_checked(const struct fs_finish *request, const char *node)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    TRY(ext_failure(ext2fs_open(node, EXT2_FLAG_RW | EXT2_FLAG_64BITS, 0, 0, unix_io_manager, &fs),
                    "open the copy"));
    for (dgrp_t group = 0; !request->copied_whole && group < fs->group_desc_count; group++)
        if (ext_unused_table_blocks(fs, group)) {
            ext2fs_bg_flags_clear(fs, group, EXT2_BG_INODE_ZEROED);
            ext2fs_group_desc_csum_set(fs, group);
        }
    fs->super->s_state = EXT2_VALID_FS;
    fs->super->s_mnt_count = 0;
    fs->super->s_lastcheck = (__u32)max_u64((uint64_t)time(NULL), fs->super->s_mtime);
    ext2fs_mark_super_dirty(fs);
    return ext_failure(ext2fs_close_free(&fs), "update the copy's superblock");
}

/* tune2fs rewrites every checksum that depends on the UUID but those of the orphan file, so that is made
 * anew. */
static int change_uuid(const char *node, const char *uuid)
{
    AUTO(ext_release) ext2_filsys fs = NULL;
    TRY(ext_failure(ext2fs_open(node, EXT2_FLAG_64BITS | EXT2_FLAG_SUPER_ONLY, 0, 0, unix_io_manager, &fs),
                    "open the copy"));
    bool is_in_the_way = fs->super->s_feature_compat & ORPHAN_FILE_FEATURE &&
                         ext2fs_has_feature_metadata_csum(fs->super) &&
                         !ext2fs_has_feature_csum_seed(fs->super);
    if (is_in_the_way)
        TRY(RUN("tune2fs", "-O", "^orphan_file", node));
    TRY(RUN("tune2fs", "-U", uuid, node));
    return is_in_the_way ? RUN("tune2fs", "-O", "orphan_file", node) : 0;
}

/* With these options e2fsck stops after the superblock, and replays nothing. Damage is not the question. */
static int check_tools(const struct region *region)
{
    static const char complaint[] = "has unsupported feature(s):";
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    AUTO(text_free) struct text report = {0};
    AUTO(text_free) struct text chatter = {0};
    TRY(loop_open_unseen(region->medium, region->start, region->size, false, &loop));
    TRY(run(&(struct run){.argv = ARGV("e2fsck", "-n", "-E", "journal_only", loop.node),
                          .output = &chatter,
                          .errors = &report,
                          .highest_success = 255}));
    const char *features = strstr(text_string(&report), complaint);
    if (!features)
        return 0;
    features += strlen(complaint);
    return with_remedy(
        refuse("its filesystem is newer than this machine's e2fsprogs, which does not know%.*s",
               (int)strcspn(features, "\n"), features),
        "Install a newer e2fsprogs, run bootshift on that disk's own system, or make an exact copy with "
        "'bootshift clone --raw --keep-ids --no-grow'.");
}

/* Not by e2fsprogs' "device?offset=N": e2fsck loses the offset when it replays a journal. */
static int finish(const struct fs_finish *request)
{
    const struct region *region = &request->region;
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    TRY(loop_open_unseen(region->medium, region->start, region->size, true, &loop));
    ext_warm(loop.node); /* only for speed */
    TRY(check_copy(request, loop.node));
    TRY(mark_checked(request, loop.node));
    if (!streq(request->wanted->label, request->was->label))
        TRY(RUN("tune2fs", "-L", request->wanted->label, loop.node));
    if (!streq(request->wanted->uuid, request->was->uuid))
        TRY(change_uuid(loop.node, request->wanted->uuid));
    AUTO_FREE char *size = xformat("%" PRIu64 "K", request->grow_to / KIB);
    if (request->grow_to)
        TRY(run(&(struct run){.argv = ARGV("resize2fs", loop.node, size),
                              .environment = ARGV("RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1")}));
    return loop_flush(&loop);
}

static void follow_model(const struct fs_make *request, ext2_filsys model, struct strings *argv)
{
    struct ext2_super_block *super = model->super;
    AUTO(strings_free) struct strings names = {0};
    strings_add(&names, "none");
    ext_list_features(super, &names);
    AUTO_FREE char *features = strings_join(&names, ",");
    STRINGS_ADD(argv, "-O", features);
    strings_format(argv, "-b%" PRIu64, max_u64(model->blocksize, request->region.medium->sector_size));
    if (ext2fs_has_feature_bigalloc(super))
        strings_format(argv, "-C%u", (unsigned)EXT2_CLUSTER_SIZE(super));
    strings_format(argv, "-I%u", (unsigned)EXT2_INODE_SIZE(super));
    strings_format(argv, "-m%.2f",
                   100.0 * (double)ext2fs_r_blocks_count(super) / (double)ext2fs_blocks_count(super));
}

static int make(const struct fs_make *request)
{
    AUTO(strings_free) struct strings argv = {0};
    uint64_t files = request->facts->file_count;
    STRINGS_ADD(&argv, "mke2fs", "-qF", "-t", request->identity->type, "-U", request->identity->uuid, "-L",
                request->identity->label, "-E", "nodiscard,lazy_itable_init=1");
    strings_format(&argv, "-N%" PRIu64, max_u64(request->region.size / (16 * KIB), files + files / 2 + 1024));
    if (!request->model.medium) {
        strings_add(&argv, "-b4096");
        return region_run(&request->region, true, &argv);
    }

    struct fs_reader reader = region_reader(&request->model);
    AUTO(ext_release) ext2_filsys model = NULL;
    AUTO(strings_free) struct strings with_settings = {0};
    TRY(ext_open(&reader, EXT2_FLAG_SUPER_ONLY | EXT2_FLAG_IGNORE_CSUM_ERRORS, &model));
    follow_model(request, model, &argv);
    TRY(region_run(&request->region, true, &argv));
    if (model->super->s_encoding)
        strings_add(&with_settings, "casefold");
    return ext_follow(&request->region, model->super, &with_settings);
}

/*
 * e2fsck spends time and memory on every inode, used or not, and a grown copy has millions. A plain array of
 * the used ones is three times as quick as its tree. Where that would be large, memory matters more, and the
 * link counts go into files.
 */
static int configure_fsck(const struct region *region, struct strings *environment)
{
    AUTO_FREE char *directory = NULL;
    TRY(scratch_directory(&directory));
    AUTO_FREE char *path = xformat("%s/e2fsck.conf", directory);
    AUTO_FREE char *settings = region->size < LARGE_FILESYSTEM
                                   ? xformat("[bitmaps]\ninode_used_map = %d\n", EXT2FS_BMAP64_BITARRAY)
                                   : xformat("[scratch_files]\ndirectory = %s\ndirinfo = false\n", directory);
    strings_format(environment, "E2FSCK_CONFIG=%s", path);
    return file_replace(path, settings, strlen(settings), 0600);
}

static int warm(void *node)
{
    return ext_warm(node);
}

static int check(const struct region *region)
{
    AUTO(strings_free) struct strings environment = {0};
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    TRY(loop_open(region->medium, region->start, region->size, false, &loop));
    /* A new loop device has nothing cached, so this comes from the disk, while e2fsck sets up its maps. */
    AUTO(task_release) struct task warming = {0};
    task_start(&warming, warm, loop.node);
    TRY(configure_fsck(region, &environment));
    if (run(&(struct run){.argv = ARGV("e2fsck", "-fn", loop.node),
                          .environment = (const char *const *)environment.items}) == 0)
        return 0;
    TRY(interrupt_check());
    return ERROR_FAULT;
}

const struct filesystem filesystem_ext = {
    .package = "e2fsprogs",
    .programs = {"e2fsck", "tune2fs", "resize2fs", "mke2fs"},
    .driver = "ext4",
    .magic = EXT4_SUPER_MAGIC,
    .grow_mounted = {"resize2fs"},
    .label_limit = 16,
    .holds_tree = true,
    .check_grows_with_size = true,
    .thaw_writes_block = true,
    .counts_files = true,
    .has_fixed_inodes = true,
    .has_inline_directories = true,
    .has_projects = true,
    .has_disk_addresses = true,
    .is_read_from_disk = true,
    .overhead = 24 * MIB,
    .survey = ext_survey,
    .describe = ext_describe,
    .map = ext_map,
    .spot_large_files = ext_spot_large_files,
    .find_idle = ext_find_idle,
    .check_tools = check_tools,
    .match_features = ext_match_features,
    .finish = finish,
    .has_logged_writes = ext_has_logged_writes,
    .find_free = ext_find_free,
    .make = make,
    .check = check,
    .find_files = ext_find_files,
    .warm = ext_warm,
    .read_inodes = ext_read_inodes,
    .number_inodes = ext_number_inodes,
    .changed_inodes = ext_changed_inodes,
    .are_twins = ext_are_twins,
};
