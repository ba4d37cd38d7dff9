/* Btrfs, which is copied file by file into a new filesystem: the kernel must never see one fsid twice. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/subvolumes.h"
#include "bootshift/fs/tree.h"
#include "fs/btrfs_items.h"
#include "fs/free/finders.h"

#include <btrfsutil.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#define SUPERBLOCK (64 * KIB)
#define GENERATION 0x48
#define READ_ONLY_FEATURES 0xb4
#define INCOMPATIBLE_FEATURES 0xbc
#define HAS_LZO 0x8
#define HAS_ZSTD 0x10
#define INLINE_LIMIT 2048
#define ITEMS_SIZE 450
#define SPACE_LIMIT 16

static const struct {
    const char *name;
    size_t field;
    uint64_t bit;
} features[] = {
    {"mixed-bg", INCOMPATIBLE_FEATURES, 0x4},          {"extref", INCOMPATIBLE_FEATURES, 0x40},
    {"skinny-metadata", INCOMPATIBLE_FEATURES, 0x100}, {"no-holes", INCOMPATIBLE_FEATURES, 0x200},
    {"free-space-tree", READ_ONLY_FEATURES, 0x1},      {"block-group-tree", READ_ONLY_FEATURES, 0x8},
};

/* Some versions of mkfs.btrfs take a feature with -O and others with -R. */
static int add_features(const uint8_t *super, const char *option, struct strings *argv,
                        struct strings *handled)
{
    AUTO(text_free) struct text offered = {0};
    TRY(run(&(struct run){.argv = ARGV("mkfs.btrfs", option, "list-all"),
                          .output = &offered,
                          .errors = &offered,
                          .highest_success = 1}));
    AUTO(strings_free) struct strings choices = {0};
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (strstr(text_string(&offered), features[i].name) && !strings_contain(handled, features[i].name)) {
            strings_add(handled, features[i].name);
            strings_format(&choices, "%s%s",
                           get_le(super + features[i].field, 8) & features[i].bit ? "" : "^",
                           features[i].name);
        }
    AUTO_FREE char *list = strings_join(&choices, ",");
    if (choices.count)
        STRINGS_ADD(argv, option, list);
    return 0;
}

static int follow_model(const struct region *model, struct strings *argv)
{
    static const char *const checksums[] = {"crc32c", "xxhash", "sha256", "blake2"};
    struct fs_reader reader = region_reader(model);
    AUTO(strings_free) struct strings handled = {0};
    uint8_t super[512];
    TRY(reader.read(reader.context, super, sizeof(super), SUPERBLOCK));
    uint64_t checksum = get_le(super + 0xc4, 2);
    strings_format(argv, "-s%" PRIu64, get_le(super + 0x90, 4));
    strings_format(argv, "-n%" PRIu64, get_le(super + 0x94, 4));
    if (checksum && checksum < COUNT_OF(checksums))
        STRINGS_ADD(argv, "--csum", checksums[checksum]);
    TRY(add_features(super, "-O", argv, &handled));
    return add_features(super, "-R", argv, &handled);
}

static int make(const struct fs_make *request)
{
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "mkfs.btrfs", "-qfK", "-U", request->identity->uuid, "-L", request->identity->label);
    if (request->model.medium)
        TRY(follow_model(&request->model, &argv));
    else
        strings_add(&argv,
                    "-s4096"); /* before 6.7 it takes the page size, which smaller pages cannot mount */
    return region_run(&request->region, true, &argv);
}

static int describe(const struct fs_reader *reader, struct fs_facts *out)
{
    uint8_t super[512];
    TRY(reader->read(reader->context, super, sizeof(super), SUPERBLOCK));
    uint64_t used = get_le(super + INCOMPATIBLE_FEATURES, 8);
    out->size = get_le(super + 0xd1, 8); /* of this device */
    out->history.progress = get_le(super + GENERATION, 8);
    out->may_hold_unportable = true;
    out->compression = used & HAS_ZSTD ? "compress=zstd" : used & HAS_LZO ? "compress=lzo" : NULL;
    return 0;
}

static int has_logged_writes(const struct region *region)
{
    uint8_t log_root[8];
    TRY(medium_read(region->medium, log_root, sizeof(log_root), region->start + SUPERBLOCK + 0x60));
    return get_le(log_root, 8) != 0;
}

/* A file's items, with its name in three of them. A small file's data, and a link's, is among them. */
static int count_file(void *context, const char *path, const struct stat *found)
{
    struct fs_facts *facts = context;
    bool is_inline = !S_ISDIR(found->st_mode) && found->st_size <= INLINE_LIMIT;
    facts->file_count++;
    facts->unshared += ITEMS_SIZE + 3 * strlen(path_name(path)) + (is_inline ? (uint64_t)found->st_size : 0);
    return TREE_GO_ON;
}

static int measure(const char *top, struct fs_facts *out)
{
    AUTO_FREE struct btrfs_ioctl_space_args *spaces =
        xalloc(sizeof(*spaces) + SPACE_LIMIT * sizeof(spaces->spaces[0]));
    AUTO_CLOSE int fd = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    spaces->space_slots = SPACE_LIMIT;
    if (fd < 0 || ioctl(fd, BTRFS_IOC_SPACE_INFO, spaces) < 0)
        return fail_errno("cannot measure the filesystem");
    out->file_count = out->unshared = 0;
    TRY(tree_walk(top, true, count_file, out));
    /* The copy's leaves are two thirds full, and it keeps each twice. The source's count as data already. */
    out->unshared *= 3;
    for (const struct btrfs_ioctl_space_info *space = spaces->spaces;
         space < spaces->spaces + spaces->total_spaces; space++)
        if ((space->flags & BTRFS_BLOCK_GROUP_TYPE_MASK) == BTRFS_BLOCK_GROUP_METADATA)
            out->unshared -=
                min_u64(out->unshared, space->used_bytes * (space->flags & BTRFS_BLOCK_GROUP_DUP ? 2 : 1));
    return 0;
}

static int check(const struct region *region)
{
    return region_check(region, ARGV("btrfs", "check", "--readonly"));
}

const struct filesystem filesystem_btrfs = {
    .package = "btrfs-progs",
    .programs = {"mkfs.btrfs", "btrfs"},
    .driver = "btrfs",
    .magic = BTRFS_SUPER_MAGIC,
    .grow_mounted = {"btrfs", "filesystem", "resize", "max"},
    .label_limit = 255,
    .holds_tree = true,
    .needs_unique_uuid = true,
    .is_unchecked_at_boot = true,
    .has_wide_inodes = true,
    .has_subvolumes = true,
    .compresses = true,
    .never_overwrites = true,
    .flags_need_empty_file = true,
    .overhead = 128 * MIB,
    .smallest_grown = 256 * MIB,
    .bytes_a_file = 3 * ITEMS_SIZE,
    .describe = describe,
    .needs_replay = has_logged_writes,
    .has_logged_writes = has_logged_writes,
    .measure = measure,
    .find_free = btrfs_find_free,
    .make = make,
    .check = check,
    .ask_inodes = btrfs_ask_inodes,
};

int subvolumes_default(const char *top, char **path)
{
    uint64_t id;
    struct statfs kind;
    *path = NULL;
    if (statfs(top, &kind) == 0 && (uint32_t)kind.f_type != BTRFS_SUPER_MAGIC)
        return 0;
    if (btrfs_util_get_default_subvolume(top, &id) ||
        (id != TOP_LEVEL && btrfs_util_subvolume_path(top, id, path)))
        return fail_errno("cannot find the default subvolume");
    return 0;
}

char *subvolume_with_id(const char *top, uint64_t id)
{
    char *path;
    return btrfs_util_subvolume_path(top, id, &path) ? NULL : path;
}

static bool is_snapshot(const struct btrfs_util_subvolume_info *info)
{
    return info->flags & BTRFS_ROOT_SUBVOL_RDONLY &&
           !(is_all_zero(info->parent_uuid, sizeof(info->parent_uuid)) &&
             is_all_zero(info->received_uuid, sizeof(info->received_uuid)));
}

static int list_subvolumes(int top, bool only_snapshots, struct strings *paths)
{
    struct btrfs_util_subvolume_info info;
    struct btrfs_util_subvolume_iterator *iterator;
    uint64_t id;
    enum btrfs_util_error outcome = btrfs_util_create_subvolume_iterator_fd(top, TOP_LEVEL, 0, &iterator);
    if (outcome)
        return fail_errno("cannot list the subvolumes");
    for (char *path; !(outcome = btrfs_util_subvolume_iterator_next(iterator, &path, &id)); free(path))
        if (!only_snapshots || (!btrfs_util_subvolume_info_fd(top, id, &info) && is_snapshot(&info)))
            strings_add(paths, path);
    int status = outcome == BTRFS_UTIL_ERROR_STOP_ITERATION ? 0 : fail_errno("cannot list the subvolumes");
    btrfs_util_destroy_subvolume_iterator(iterator);
    return status;
}

int subvolumes_list(int top, struct strings *paths)
{
    return list_subvolumes(top, false, paths);
}

int subvolumes_list_snapshots(int top, struct strings *paths)
{
    return list_subvolumes(top, true, paths);
}
