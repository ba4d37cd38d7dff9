/* F2FS, which is copied file by file. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "fs/free/finders.h"

#include <linux/magic.h>

#define FEATURE_FIELD (1024 + 2180)
#define ENCRYPT_OR_VERITY 0x401

/* By bit number; NULL for those that mkfs.f2fs has no name for. */
static const char *const features[] = {
    "encrypt",
    NULL,
    NULL,
    "extra_attr",
    "project_quota",
    "inode_checksum",
    "flexible_inline_xattr",
    "quota",
    "inode_crtime",
    "lost_found",
    "verity",
    "sb_checksum",
    "casefold",
    "compression",
};

static int make(const struct fs_make *request)
{
    struct fs_reader reader = region_reader(&request->model);
    uint8_t field[4] = {0};
    if (request->model.medium)
        TRY(reader.read(reader.context, field, sizeof(field), FEATURE_FIELD));
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "mkfs.f2fs", "-qf", "-t0", "-U", request->identity->uuid, "-l",
                request->identity->label);
    for (size_t bit = 0; bit < COUNT_OF(features); bit++)
        if (features[bit] && (get_le(field, 4) >> bit & 1))
            strings_format(&argv, streq(features[bit], "casefold") ? "-Cutf8%.0s" : "-O%s", features[bit]);
    return region_run(&request->region, true, &argv);
}

static int describe(const struct fs_reader *reader, struct fs_facts *out)
{
    uint8_t super[44], field[4];
    TRY(reader->read(reader->context, super, sizeof(super), 1024));
    TRY(reader->read(reader->context, field, sizeof(field), FEATURE_FIELD));
    out->size = get_le(super + 36, 8) << (get_le(super + 16, 4) & 31);
    out->may_hold_unportable = get_le(field, 4) & ENCRYPT_OR_VERITY;
    return 0;
}

/* An fsync leaves no sign of itself in the checkpoint. */
static int has_logged_writes(const struct region *region)
{
    (void)region;
    return 1;
}

static int match_features(const struct region *model, const struct region *region, bool writes)
{
    (void)writes;
    struct fs_reader readers[] = {region_reader(model), region_reader(region)};
    uint8_t fields[2][4];
    for (size_t i = 0; i < 2; i++)
        TRY(readers[i].read(readers[i].context, fields[i], sizeof(fields[i]), FEATURE_FIELD));
    for (size_t bit = 0; bit < COUNT_OF(features); bit++)
        if (features[bit] && (get_le(fields[0], 4) & ~get_le(fields[1], 4)) >> bit & 1)
            return refuse_feature(features[bit]);
    return 0;
}

static int check(const struct region *region)
{
    return region_check(region, ARGV("fsck.f2fs", "--dry-run", "-f"));
}

const struct filesystem filesystem_f2fs = {
    .package = "f2fs-tools",
    .programs = {"mkfs.f2fs", "fsck.f2fs"},
    .driver = "f2fs",
    .magic = F2FS_SUPER_MAGIC,
    .grow_unmounted = "resize.f2fs",
    .label_limit = 127,
    .holds_tree = true,
    .has_projects = true,
    .flags_need_empty_file = true,
    .overhead = 64 * MIB,
    .describe = describe,
    .has_logged_writes = has_logged_writes,
    .match_features = match_features,
    .find_free = f2fs_find_free,
    .make = make,
    .check = check,
};
