/* F2FS, which is copied file by file. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"

#define FEATURE_FIELD (1024 + 2180)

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
    struct fs_reader reader = site_reader(&request->model);
    uint8_t field[4];
    TRY(reader.read(reader.context, field, sizeof(field), FEATURE_FIELD));
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "mkfs.f2fs", "-qf", "-t0", "-U", request->identity->uuid, "-l",
                request->identity->label);
    for (size_t bit = 0; bit < COUNT_OF(features); bit++)
        if (features[bit] && (get_le(field, 4) >> bit & 1))
            strings_format(&argv, streq(features[bit], "casefold") ? "-Cutf8%.0s" : "-O%s", features[bit]);
    return site_run(&request->site, true, &argv);
}

static int check(const struct site *site)
{
    return site_check(site, ARGV("fsck.f2fs", "--dry-run", "-f"));
}

const struct filesystem filesystem_f2fs = {
    .package = "f2fs-tools",
    .programs = {"mkfs.f2fs", "fsck.f2fs"},
    .label_limit = 127,
    .holds_tree = true,
    .overhead = 64 * MIB,
    .make = make,
    .check = check,
};
