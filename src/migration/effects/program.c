#include "migration/effects/program.h"

#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <sys/stat.h>

#define PROGRAM_LIMIT ((size_t)(128 * MIB))
#define TARBALL_SIZE (12 * MIB) /* with its libraries */

static const char *const installed_paths[] = {"/usr/sbin/bootshift", "/usr/local/sbin/bootshift"};

const char *helper_directory(const struct boot_chain *chain)
{
    return system_is_mounted_apart(chain, HELPER_DIRECTORY) ? HELPER_DIRECTORY_ON_ROOT : HELPER_DIRECTORY;
}

static char *helper_path(const struct system_disk *disk, const char *name)
{
    return xformat("%s/%s", helper_directory(&disk->chain), name);
}

static bool has_helper(const struct system_disk *disk, const char *name)
{
    AUTO_FREE char *path = helper_path(disk, name);
    return system_has(&disk->chain, path);
}

bool program_has_copy(const struct system_disk *disk)
{
    return has_helper(disk, "bin");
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
           !system_is_mounted_apart(&disk->chain, self) && has_same_file(disk, self, self);
}

static bool has_this_program(const struct system_disk *disk, const char *self)
{
    AUTO_FREE char *libraries = libraries_of(self);
    AUTO_FREE char *inner = libraries ? xformat("%s/bootshift", libraries) : NULL;
    AUTO_FREE char *copy = helper_path(disk, "bin/bootshift");
    AUTO_FREE char *inner_copy = helper_path(disk, "lib/bootshift");
    if (!system_has(&disk->chain, copy))
        return is_installed_there(disk, self);
    return has_same_file(disk, copy, self) && (!inner || has_same_file(disk, inner_copy, inner));
}

uint64_t program_size(const struct system_disk *disk)
{
    AUTO_FREE char *self = program_path();
    struct stat found;
    if (has_this_program(disk, self))
        return 0;
    return !getenv("BOOTSHIFT_LAUNCHER") && stat(self, &found) == 0 ? (uint64_t)found.st_size : TARBALL_SIZE;
}

bool program_is_in_place(const struct pair *pair, const struct system_disk *disk)
{
    AUTO_FREE char *self = program_path();
    /* The units' own copy may be older than the other disk's. */
    bool is_units_own =
        starts_with(self, HELPER_DIRECTORY "/") || starts_with(self, HELPER_DIRECTORY_ON_ROOT "/");
    return !pair->facts.runs_here || (is_units_own && has_helper(disk, "bin/bootshift")) ||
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
    AUTO_FREE char *programs = helper_path(disk, "bin");
    AUTO_FREE char *libraries = helper_path(disk, "lib");
    TRY(system_disk_remove_tree(disk, programs));
    return system_disk_remove_tree(disk, libraries);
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
    AUTO_FREE char *libraries_copy = helper_path(disk, "lib");
    AUTO_FREE char *copy = helper_path(disk, "bin/bootshift");
    if (libraries)
        TRY(copy_in(disk, libraries, libraries_copy));
    return copy_in(disk, self, copy);
}

int program_replace_outdated(const struct pair *pair, const struct system_disk *disk)
{
    AUTO(record_free) struct record record = {0};
    if (system_disk_read_record(disk, &record) <= 0 || !record.is_first_format)
        return 0;
    /* A copy that the board cannot run is passed over there, which is as good as none. */
    bool may_run_old = pair->facts.runs_here || program_has_copy(disk) ||
                       system_has(&disk->chain, installed_paths[0]) ||
                       system_has(&disk->chain, installed_paths[1]);
    return may_run_old ? program_install(disk) : 0;
}
