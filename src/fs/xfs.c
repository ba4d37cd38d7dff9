/* XFS, which is copied file by file. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "fs/free/finders.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>

#define READ_ONLY_FEATURES 212
#define INCOMPATIBLE_FEATURES 216
#define INODES_A_CALL 1024

static const struct {
    const char *section, *name;
    size_t field;
    uint32_t bit;
} features[] = {
    {"-m", "finobt=", READ_ONLY_FEATURES, 1},      {"-m", "rmapbt=", READ_ONLY_FEATURES, 2},
    {"-m", "reflink=", READ_ONLY_FEATURES, 4},     {"-m", "inobtcount=", READ_ONLY_FEATURES, 8},
    {"-i", "sparse=", INCOMPATIBLE_FEATURES, 2},   {"-m", "bigtime=", INCOMPATIBLE_FEATURES, 8},
    {"-i", "nrext64=", INCOMPATIBLE_FEATURES, 32}, {"-i", "exchange=", INCOMPATIBLE_FEATURES, 64},
    {"-n", "parent=", INCOMPATIBLE_FEATURES, 128},
};

static int make(const struct fs_make *request)
{
    struct fs_reader reader = region_reader(&request->model);
    AUTO(strings_free) struct strings argv = {0};
    uint8_t super[512];
    STRINGS_ADD(&argv, "mkfs.xfs", "-qfK", "-L", request->identity->label);
    strings_format(&argv, "-muuid=%s", request->identity->uuid);
    if (!request->model.medium)
        return region_run(&request->region, true, &argv);
    TRY(reader.read(reader.context, super, sizeof(super), 0));
    bool has_checksums = (get_be(super + 100, 2) & 15) == 5;
    /* An older mkfs.xfs rejects even the switching off of a feature that it does not know. */
    AUTO(text_free) struct text usage = {0};
    TRY(run(&(struct run){.argv = ARGV("mkfs.xfs"), .errors = &usage, .highest_success = 1}));
    strings_format(&argv, "-mcrc=%d", has_checksums);
    strings_format(&argv, "-bsize=%" PRIu64,
                   max_u64(get_be(super + 4, 4), request->region.medium->sector_size));
    strings_format(&argv, "-isize=%" PRIu64, get_be(super + 104, 2));
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        bool present = has_checksums && (get_be(super + features[i].field, 4) & features[i].bit);
        if (present || strstr(text_string(&usage), features[i].name))
            strings_format(&argv, "%s%s%d", features[i].section, features[i].name, present);
    }
    return region_run(&request->region, true, &argv);
}

static int describe(const struct fs_reader *reader, struct fs_facts *out)
{
    uint8_t super[256];
    TRY(reader->read(reader->context, super, sizeof(super), 0));
    /* Where in the log it was last changed, as by each freeze or unmount. Some repairs leave all ones. */
    int64_t place = (int64_t)get_be(super + 240, 8);
    out->history.progress = place > 0 ? (uint64_t)place : 0;
    out->size = get_be(super + 4, 4) * get_be(super + 8, 8);
    return 0;
}

/* Files need bigtime for their dates and reflink to fit. They cannot tell whether the others are there. */
static int match_features(const struct region *model, const struct region *region, bool writes)
{
    (void)writes;
    struct fs_reader readers[] = {region_reader(model), region_reader(region)};
    uint8_t supers[2][512];
    for (size_t i = 0; i < 2; i++)
        TRY(readers[i].read(readers[i].context, supers[i], sizeof(supers[i]), 0));
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        size_t field = features[i].field;
        AUTO_FREE char *name = xstrndup(features[i].name, strlen(features[i].name) - 1);
        if (get_be(supers[0] + field, 4) & ~get_be(supers[1] + field, 4) & features[i].bit &&
            (streq(name, "bigtime") || streq(name, "reflink")))
            return refuse_feature(name);
    }
    return 0;
}

static int check(const struct region *region)
{
    return region_check(region, ARGV("xfs_repair", "-n"));
}

static int needs_replay(const struct region *region)
{
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    AUTO(text_free) struct text report = {0};
    TRY(loop_open(region->medium, region->start, region->size, false, &loop));
    TRY(run(&(struct run){.argv = ARGV("xfs_logprint", "-t", loop.node), .output = &report}));
    return strstr(text_string(&report), "<DIRTY>") != NULL;
}

/* XFS_IOC_BULKSTAT, of Linux 5.3. Its header is not among the kernel's public ones. */
struct bulk_inode {
    uint64_t number, size, blocks, flags;
    int64_t accessed, modified, changed, born;
    uint32_t generation, owner, group, project;
    uint32_t accessed_ns, modified_ns, changed_ns, born_ns;
    uint32_t sizes[4], links, extents[2];
    uint16_t states[4], mode, padding[29];
};
_Static_assert(sizeof(struct bulk_inode) == 192, "the kernel's layout");

struct bulk_request {
    uint64_t next;
    uint32_t flags, wanted, count, group;
    uint64_t reserved[5];
    struct bulk_inode inodes[];
};

static bool ask_inodes(int top, uint64_t subvolume, inode_visitor *visit, void *context)
{
    (void)subvolume;
    AUTO_FREE struct bulk_request *request =
        xalloc(sizeof(*request) + INODES_A_CALL * sizeof(*request->inodes));
    do {
        request->wanted = INODES_A_CALL;
        if (ioctl(top, _IOR('X', 127, struct bulk_request), request) < 0)
            return false;
        for (const struct bulk_inode *inode = request->inodes; inode < request->inodes + request->count;
             inode++)
            if (inode->links)
                visit(context,
                      &(struct stat){.st_ino = inode->number,
                                     .st_mode = inode->mode,
                                     .st_nlink = inode->links,
                                     .st_size = (off_t)inode->size,
                                     .st_ctim = {(time_t)inode->changed, (long)inode->changed_ns},
                                     .st_mtim = {(time_t)inode->modified, (long)inode->modified_ns}},
                      inode->generation);
    } while (request->count);
    return true;
}

const struct filesystem filesystem_xfs = {
    .package = "xfsprogs",
    .programs = {"mkfs.xfs", "xfs_repair", "xfs_logprint"},
    .driver = "xfs",
    .magic = XFS_SUPER_MAGIC,
    .grow_mounted = {"xfs_growfs"},
    .label_limit = 12,
    .holds_tree = true,
    .counts_files = true,
    .has_wide_inodes = true,
    .has_projects = true,
    .has_disk_addresses = true,
    .flags_need_empty_file = true,
    .overhead = 96 * MIB,
    .smallest_size = 300 * MIB,
    .describe = describe,
    .needs_replay = needs_replay,
    .has_logged_writes = needs_replay,
    .match_features = match_features,
    .find_free = xfs_find_free,
    .make = make,
    .check = check,
    .ask_inodes = ask_inodes,
};
