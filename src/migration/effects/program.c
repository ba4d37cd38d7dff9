#include "migration/effects/program.h"

#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <sys/stat.h>

#define PROGRAM_LIMIT ((size_t)(128 * MIB))
#define COPY_PATH HELPER_DIRECTORY "/bin/bootshift"

static const char *const installed_paths[] = {"/usr/sbin/bootshift", "/usr/local/sbin/bootshift"};

char *program_path(void)
{
    const char *launcher = getenv("BOOTSHIFT_LAUNCHER");
    char *path = realpath(launcher ? launcher : "/proc/self/exe", NULL);
    return path ? path : xstrdup("/proc/self/exe");
}

static bool has_same_file(const struct system_disk *disk, const char *there, const char *here)
{
    AUTO(text_free) struct text ours = {0};
    AUTO(text_free) struct text theirs = {0};
    return file_read(here, PROGRAM_LIMIT, &ours) > 0 &&
           system_read(&disk->chain, there, ours.size, &theirs) > 0 && text_equal(&ours, &theirs);
}

/* A tarball's launcher has the program itself among its libraries. */
static char *libraries_of(const char *launcher)
{
    AUTO_FREE char *bin = path_parent(launcher);
    return getenv("BOOTSHIFT_LAUNCHER") ? xformat("%s/../lib", bin) : NULL;
}

static bool is_installed_there(const struct system_disk *disk, const char *self)
{
    return !getenv("BOOTSHIFT_LAUNCHER") &&
           (streq(self, installed_paths[0]) || streq(self, installed_paths[1])) &&
           has_same_file(disk, self, self);
}

static bool has_this_program(const struct system_disk *disk, const char *self)
{
    AUTO_FREE char *libraries = libraries_of(self);
    AUTO_FREE char *inner = libraries ? xformat("%s/bootshift", libraries) : NULL;
    if (!system_has(&disk->chain, COPY_PATH))
        return is_installed_there(disk, self);
    return has_same_file(disk, COPY_PATH, self) &&
           (!inner || has_same_file(disk, HELPER_DIRECTORY "/lib/bootshift", inner));
}

bool program_is_in_place(const struct pair *pair, const struct system_disk *disk)
{
    AUTO_FREE char *self = program_path();
    /* The units' own copy may be older than the other disk's. */
    return !pair->runs_here ||
           (starts_with(self, HELPER_DIRECTORY "/") && system_has(&disk->chain, COPY_PATH)) ||
           has_this_program(disk, self);
}

static int copy_in(const struct system_disk *disk, const char *from, const char *to)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO(edits_free) struct edits edits = {0};
    struct stat status;
    if (stat(from, &status) < 0)
        return fail_errno("cannot read %s", from);
    if (S_ISDIR(status.st_mode)) {
        TRY(directory_list(from, &names));
    } else {
        TRY(system_edit(&disk->chain, EDIT_WRITE, to, NULL, "", &edits));
        edits.items[0].mode = 0755;
        TRY(file_read(from, PROGRAM_LIMIT, &edits.items[0].content));
    }
    FOR_EACH (name, &names) {
        AUTO_FREE char *inner_from = xformat("%s/%s", from, *name);
        AUTO_FREE char *inner_to = xformat("%s/%s", to, *name);
        TRY(copy_in(disk, inner_from, inner_to));
    }
    return edits_apply(&edits, disk->volumes);
}

int program_remove(const struct system_disk *disk)
{
    TRY(system_disk_remove_tree(disk, HELPER_DIRECTORY "/bin"));
    return system_disk_remove_tree(disk, HELPER_DIRECTORY "/lib");
}

/* The build directory or the unpacked tarball may be gone by the first boot, or be in /tmp. */
int program_install(const struct system_disk *disk)
{
    AUTO_FREE char *self = program_path();
    AUTO_FREE char *libraries = libraries_of(self);
    if (has_this_program(disk, self))
        return 0;
    TRY(program_remove(disk));
    if (is_installed_there(disk, self))
        return 0;
    if (libraries)
        TRY(copy_in(disk, libraries, HELPER_DIRECTORY "/lib"));
    return copy_in(disk, self, COPY_PATH);
}

int program_replace_outdated(const struct pair *pair, const struct system_disk *disk)
{
    AUTO(record_free) struct record record = {0};
    if (system_disk_read_record(disk, &record) <= 0 || !record.is_first_format)
        return 0;
    /* A copy that the board cannot run is passed over there, which is as good as none. */
    bool may_run_old = pair->runs_here || system_has(&disk->chain, COPY_PATH) ||
                       system_has(&disk->chain, installed_paths[0]) ||
                       system_has(&disk->chain, installed_paths[1]);
    return may_run_old ? program_install(disk) : 0;
}
