/* Btrfs, which is copied file by file into a new filesystem: the kernel must never see one fsid twice. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/subvolumes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUPERBLOCK (64 * KIB)
#define READ_ONLY_FEATURES 0xb4
#define INCOMPATIBLE_FEATURES 0xbc
#define SUBVOLUME_LIMIT 4096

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

static int make(const struct fs_make *request)
{
    static const char *const checksums[] = {"crc32c", "xxhash", "sha256", "blake2"};
    struct fs_reader reader = site_reader(&request->model);
    uint8_t super[512];
    TRY(reader.read(reader.context, super, sizeof(super), SUPERBLOCK));
    uint64_t checksum = get_le(super + 0xc4, 2);
    AUTO(strings_free) struct strings argv = {0};
    AUTO(strings_free) struct strings handled = {0};
    STRINGS_ADD(&argv, "mkfs.btrfs", "-qfK", "-U", request->identity->uuid, "-L", request->identity->label);
    strings_format(&argv, "-s%" PRIu64, get_le(super + 0x90, 4));
    strings_format(&argv, "-n%" PRIu64, get_le(super + 0x94, 4));
    if (checksum && checksum < COUNT_OF(checksums))
        STRINGS_ADD(&argv, "--csum", checksums[checksum]);
    TRY(add_features(super, "-O", &argv, &handled));
    TRY(add_features(super, "-R", &argv, &handled));
    return site_run(&request->site, true, &argv);
}

static int check(const struct site *site)
{
    return site_check(site, ARGV("btrfs", "check", "--readonly"));
}

const struct filesystem filesystem_btrfs = {
    .package = "btrfs-progs",
    .programs = {"mkfs.btrfs", "btrfs"},
    .label_limit = 255,
    .holds_tree = true,
    .overhead = 128 * MIB,
    .make = make,
    .check = check,
};

/* Appends the paths in lines like "ID 256 gen 9 top level 5 path @home". */
static int list_paths(const char *const *argv, struct strings *paths)
{
    AUTO(text_free) struct text listing = {0};
    AUTO(strings_free) struct strings lines = {0};
    TRY(run(&(struct run){.argv = argv, .output = &listing, .uninterruptible = true}));
    strings_split(&lines, text_string(&listing), "\n");
    FOR_EACH (line, &lines) {
        const char *path = strstr(*line, " path ");
        if (path)
            strings_add(paths, path + strlen(" path "));
    }
    strings_sort(paths);
    return 0;
}

int subvolumes_default(const char *top, char **path)
{
    AUTO_FREE char *program = program_find("btrfs");
    AUTO(strings_free) struct strings paths = {0};
    if (program)
        TRY(list_paths(ARGV("btrfs", "subvolume", "get-default", top), &paths));
    *path = paths.count ? xstrdup(paths.items[0]) : NULL;
    return 0;
}

int subvolumes_list(const char *top, struct subvolumes *out)
{
    AUTO(strings_free) struct strings all = {0};
    AUTO(strings_free) struct strings read_only = {0};
    AUTO_FREE char *by_default = NULL;
    strings_add(&all, "");
    TRY(list_paths(ARGV("btrfs", "subvolume", "list", top), &all));
    TRY(list_paths(ARGV("btrfs", "subvolume", "list", "-r", top), &read_only));
    TRY(subvolumes_default(top, &by_default));
    if (all.count > SUBVOLUME_LIMIT)
        return refuse("there are more than the limit of %d subvolumes", SUBVOLUME_LIMIT);
    FOR_EACH (path, &all)
        *LIST_APPEND(out) = (struct subvolume){xstrdup(*path), strings_contain(&read_only, *path),
                                               streq(*path, by_default ? by_default : "")};
    return 0;
}

void subvolumes_free(struct subvolumes *subvolumes)
{
    FOR_EACH (subvolume, subvolumes)
        free(subvolume->path);
    free(subvolumes->items);
    *subvolumes = (struct subvolumes){0};
}

static bool has_subvolume(const struct subvolumes *subvolumes, const char *path)
{
    FOR_EACH (subvolume, subvolumes)
        if (streq(subvolume->path, path))
            return true;
    return false;
}

/* Without following links: one left by an earlier copy could lead out to the running system. */
static int make_parents(const char *top, const char *path)
{
    AUTO(strings_free) struct strings parts = {0};
    AUTO(text_free) struct text reached = {0};
    strings_split(&parts, path, "/");
    text_add_string(&reached, top);
    for (size_t i = 0; i + 1 < parts.count; i++) {
        struct stat found;
        text_format(&reached, "/%s", parts.items[i]);
        if (lstat(reached.data, &found) == 0 && !S_ISDIR(found.st_mode) && unlink(reached.data) < 0)
            return fail_errno("cannot make way for the subvolume %s", path);
        TRY(directory_make(reached.data, 0755));
    }
    return 0;
}

int subvolumes_mirror(const char *top, const struct subvolumes *model)
{
    AUTO(subvolumes_free) struct subvolumes present = {0};
    TRY(subvolumes_list(top, &present));
    TRY(RUN("btrfs", "subvolume", "set-default", "5", top));
    FOR_EACH (subvolume, &present) {
        AUTO_FREE char *path = xformat("%s/%s", top, subvolume->path);
        if (subvolume->read_only)
            TRY(RUN("btrfs", "property", "set", "-ts", path, "ro", "false"));
    }
    for (size_t i = present.count; i-- > 0;) {
        AUTO_FREE char *path = xformat("%s/%s", top, present.items[i].path);
        if (!has_subvolume(model, present.items[i].path))
            TRY(RUN("btrfs", "subvolume", "delete", path));
    }
    FOR_EACH (subvolume, model) {
        AUTO_FREE char *path = xformat("%s/%s", top, subvolume->path);
        if (has_subvolume(&present, subvolume->path))
            continue;
        TRY(make_parents(top, subvolume->path));
        TRY(with_remedy(RUN("btrfs", "subvolume", "create", path),
                        "If a directory has become a subvolume, clone without --update."));
    }
    return 0;
}

int subvolumes_seal(const char *top, const struct subvolumes *model)
{
    FOR_EACH (subvolume, model) {
        AUTO_FREE char *path = xformat("%s/%s", top, subvolume->path);
        if (subvolume->read_only)
            TRY(RUN("btrfs", "property", "set", "-ts", path, "ro", "true"));
        if (subvolume->is_default && *subvolume->path)
            TRY(RUN("btrfs", "subvolume", "set-default", path));
    }
    return 0;
}
