#include "bootshift/probe/capture.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/probe/drive.h"
#include "bootshift/probe/drive_health.h"
#include "bootshift/probe/kernel_log.h"
#include "bootshift/probe/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A folder, and the names under it that are kept. Any part of either may be a pattern. */
static const char *const kept[][2] = {
    {DEVICE_TREE, "compatible model aliases/blconfig"},
    {DEVICE_TREE "/chosen/bootloader",
     "boot-mode tryboot build-timestamp update-timestamp signed capabilities"},
    {DEVICE_TREE "/chosen/power", "max_current usb_max_current_enable"},
    {"/proc/sys/kernel", "osrelease"},
    {"/sys/bus", "pci/drivers/nvme platform/drivers/*pcie* nvmem/devices/*/of_node"},
    {"/sys/class/hwmon/*", "in0_lcrit_alarm device/../get_throttled"},
    {"/sys/class/mtd/*", "type"},
    {"/sys/class/thermal/cooling_device*", "type cur_state"},
    {"/sys/devices/system/cpu/cpufreq/*", "scaling_cur_freq scaling_governor"},
    {"/sys/kernel/debug/mmc*", "err_stats"},
    {"/sys/module/usb_storage/parameters", "quirks"},
    {"/etc", "default/rpi-eeprom-update bootshift/boards/*.ini"},
};
static const char kept_of_disk[] = "dev size queue/logical_block_size queue/discard_max_bytes "
                                   "device/type device/name device/model device/vpd_pgb2 "
                                   "device/life_time device/pre_eol_info "
                                   "*[0-9]/dev *[0-9]/partition";
static const char kept_of_parents[] =
    "driver vendor class idVendor idProduct speed *_link_speed *_link_width";

static int put_file(const char *tree, const char *path, const struct text *content)
{
    AUTO_FREE char *copy = xformat("%s%s", tree, path);
    AUTO_FREE char *parent = path_parent(copy);
    TRY(directory_make(parent, 0755));
    FILE *file = fopen(copy, "we");
    if (!file)
        return fail_errno("cannot write %s", copy);
    bool written = fwrite(text_string(content), 1, content->size, file) == content->size;
    return fclose(file) != 0 || !written ? fail_errno("cannot write %s", copy) : 0;
}

/* Relative, so that it stays inside the tree wherever that is unpacked. */
static int put_link(const char *tree, const char *folder, const char *name, const char *destination)
{
    AUTO(text_free) struct text relative = {0};
    AUTO_FREE char *copy = xformat("%s%s/%s", tree, folder, name);
    for (const char *slash = folder; (slash = strchr(slash, '/')); slash++)
        text_add_string(&relative, "../");
    text_add_string(&relative, destination + 1);
    return symlink(relative.data, copy) < 0 && errno != EEXIST ? fail_errno("cannot make %s", copy) : 0;
}

/* Copies what `pattern` matches under `folder`, which has no links in it, with the links on the way. */
static int mirror(const char *tree, const char *folder, const char *pattern)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_FREE char *first = xstrndup(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(first) + (pattern[strlen(first)] == '/');
    if (strchr(first, '*'))
        sys_list(&names, "%s/", folder);
    else
        strings_add(&names, first);
    FOR_EACH (name, &names) {
        AUTO_FREE char *named = xformat("%s/%s", folder, *name);
        AUTO_FREE char *real = fnmatch(first, *name, 0) == 0 ? sys_resolve("%s", named) : NULL;
        AUTO(text_free) struct text content = {0};
        if (!real)
            continue;
        AUTO_FREE char *copy = xformat("%s%s", tree, real);
        if (!streq(named, real) && !streq(*name, ".."))
            TRY(put_link(tree, folder, *name, real));
        if (sys_exists("%s/.", real))
            TRY(directory_make(copy, 0755));
        else if (!*rest && sys_read_bytes(&content, "%s", real))
            TRY(put_file(tree, real, &content));
        if (*rest)
            TRY(mirror(tree, real, rest));
    }
    return 0;
}

static int mirror_all(const char *tree, const char *folder, const char *names)
{
    AUTO(strings_free) struct strings list = {0};
    strings_split(&list, names, " ");
    FOR_EACH (name, &list) {
        AUTO_FREE char *pattern = xformat("%s/%s", folder + 1, *name);
        TRY(mirror(tree, "", pattern));
    }
    return 0;
}

static int capture_drive(const char *tree, const struct drive *drive)
{
    AUTO_FREE char *folder = xformat("/sys/block/%s", drive->name);
    AUTO_FREE char *device = sys_resolve("%s/device", folder);
    TRY(mirror_all(tree, folder, kept_of_disk));
    for (char *slash; device && (slash = strrchr(device, '/')) && slash != device; *slash = '\0')
        TRY(mirror_all(tree, device, kept_of_parents));
    return 0;
}

/* The lines of a file that hold one of `marks`. */
static int capture_lines(const char *tree, const char *path, const char *const *marks)
{
    AUTO_FREE char *whole = sys_read("%s", path);
    AUTO(strings_free) struct strings lines = {0};
    AUTO(text_free) struct text content = {0};
    strings_split(&lines, whole ? whole : "", "\n");
    FOR_EACH (line, &lines) {
        const char *const *mark = marks;
        while (*mark && fnmatch(*mark, *line, 0) != 0)
            mark++;
        if (*mark)
            text_format(&content, "%s\n", *line);
    }
    return put_file(tree, path, &content);
}

static int capture_health(const char *tree, const struct drives *drives, bool asks_bridges)
{
    AUTO(strings_free) struct strings log = {0};
    AUTO(text_free) struct text trouble = {0};
    bool has_log = kernel_log_read(&log);
    FOR_EACH (drive, drives) {
        AUTO(text_free) struct text answer = {0};
        AUTO_FREE char *path = xformat(RECORDED_HEALTH_FORMAT, drive->name);
        const struct logged_drive logged = logged_drive_of(drive);
        trouble_extract(&log, &logged, &trouble);
        drive_health_record(drive, asks_bridges, &answer);
        if (answer.size)
            TRY(put_file(tree, path, &answer));
    }
    return has_log ? put_file(tree, KERNEL_LOG_PATH, &trouble) : 0;
}

static int fill_tree(const char *tree, bool asks_bridges, const struct captured_files *further)
{
    static const char *const identifiers[] = {"E:ID_PART_TABLE_UUID=*", "E:ID_PART_ENTRY_UUID=*",
                                              "E:ID_FS_UUID=*", "E:ID_FS_TYPE=*", NULL};
    AUTO(drives_free) struct drives drives = {0};
    AUTO(strings_free) struct strings records = {0};
    AUTO(strings_free) struct strings system_mounts = {0};
    for (const char *const *point = ARGV("/", BOOT_MOUNT_POINTS); *point; point++)
        strings_format(&system_mounts, "* %s r[ow]* - *", *point);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        TRY(mirror_all(tree, kept[i][0], kept[i][1]));
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        TRY(capture_drive(tree, drive));
    TRY(capture_health(tree, &drives, asks_bridges));
    FOR_EACH (file, further)
        TRY(put_file(tree, file->path, &file->content));
    sys_list(&records, "/run/udev/data");
    FOR_EACH (record, &records) {
        AUTO_FREE char *path = xformat("/run/udev/data/%s", *record);
        if (**record == 'b')
            TRY(capture_lines(tree, path, identifiers));
    }
    return capture_lines(tree, "/proc/self/mountinfo", (const char *const *)system_mounts.items);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind;
    return walk->level ? remove(path) : 0;
}

/* Whoever owns TMPDIR could put another directory in the new one's place. tar inherits the descriptor. */
static int open_new_tree(const char *name)
{
    AUTO_CLOSE int fd = open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    AUTO_FREE char *tree = xformat("/proc/self/fd/%d", fd);
    AUTO(strings_free) struct strings names = {0};
    if (fd < 0)
        return fail_errno("cannot open the capture's temporary directory");
    if (directory_is_shared(fd) || directory_list(tree, &names) <= 0 || names.count)
        return with_remedy(fail("the capture's temporary directory is not private"),
                           "TMPDIR chooses where it is made.");
    return take_descriptor(&fd);
}

static int archive_tree(int fd, bool asks_bridges, const struct captured_files *further, struct text *archive)
{
    AUTO_FREE char *tree = xformat("/proc/self/fd/%d/.", fd);
    int status = fill_tree(tree, asks_bridges, further);
    if (status == 0)
        status = run(&(struct run){.argv = ARGV("tar", "--create", "--gzip", "--owner=0", "--group=0",
                                                "--numeric-owner", "--mode=go+rX", "--directory", tree,
                                                "--file", "-", "."),
                                   .output = archive});
    if (nftw(tree, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 && status == 0)
        status = fail_errno("cannot empty the capture's temporary directory");
    return status;
}

struct text *captured_file_add(struct captured_files *files, const char *path)
{
    struct captured_file *file = LIST_APPEND(files);
    file->path = xstrdup(path);
    return &file->content;
}

void captured_files_free(struct captured_files *files)
{
    FOR_EACH (file, files) {
        free(file->path);
        text_free(&file->content);
    }
    free(files->items);
}

int capture_save(const char *path, bool asks_bridges, const struct captured_files *further)
{
    AUTO(text_free) struct text archive = {0};
    const char *chosen = getenv("TMPDIR"), *directory = chosen && *chosen ? chosen : "/tmp";
    TRY(program_require("tar", "tar"));
    AUTO_CLOSE int held = TRY(path_open(directory, O_PATH | O_DIRECTORY));
    AUTO_FREE char *name = xformat("/proc/self/fd/%d/bootshift-capture.XXXXXX", held);
    if (!mkdtemp(name))
        return fail_errno("cannot make a directory in %s", directory);
    AUTO_CLOSE int tree = open_new_tree(name);
    int status = tree < 0 ? tree : archive_tree(tree, asks_bridges, further, &archive);
    if (rmdir(name) < 0 && status == 0)
        status = fail_errno("cannot remove %s/%s", directory, path_name(name));
    return status < 0 ? status : file_replace(path, archive.data, archive.size, 0644);
}
