#include "migration/equipment.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HELPER_DIRECTORY "/usr/local/lib/bootshift"
#define UNIT_DIRECTORY "/etc/systemd/system"
#define PROGRAM_LIMIT ((size_t)(128 * MIB))

struct item {
    const char *path;
    const char *data;      /* its name in data/ */
    const char *wanted_by; /* for a unit */
};

static const struct item lasting[] = {
    {"/etc/profile.d/bootshift.sh", "login-message.sh", NULL},
    {HELPER_DIRECTORY "/first-boot", "first-boot.sh", NULL},
    {UNIT_DIRECTORY "/bootshift-first-boot.service", "bootshift-first-boot.service", "multi-user.target"},
    {0},
};

static const struct item for_trial[] = {
    {UNIT_DIRECTORY "/bootshift-deadline.service", "bootshift-deadline.service", "emergency.target"},
    {UNIT_DIRECTORY "/bootshift-deadline.timer", "bootshift-deadline.timer", "sysinit.target"},
    {0},
};

bool equipment_has_systemd(const struct boot_chain *chain)
{
    return system_has(chain, "/lib/systemd/systemd") || system_has(chain, "/usr/lib/systemd/systemd");
}

int equipment_check_places(const struct boot_chain *chain)
{
    for (const char *const *path = ARGV(RECORD_PATH, HELPER_DIRECTORY, UNIT_DIRECTORY); *path; path++) {
        const char *type = system_closed_type(chain, *path);
        if (type)
            return with_remedy(
                refuse("a migration needs %s, which is on %s, where bootshift cannot write", *path, type),
                "Copy the disk with 'bootshift clone', and set the order with 'bootshift boot'.");
    }
    return 0;
}

static int change(const struct system_disk *disk, enum edit_kind kind, const char *path, const char *content)
{
    AUTO(edits_free) struct edits edits = {0};
    TRY(system_edit(&disk->chain, kind, path, content, "equip", &edits));
    return edits_apply(&edits, disk->volumes);
}

static int set_items(const struct system_disk *disk, const struct item *items, bool present)
{
    for (; items->path; items++) {
        TRY(change(disk, present ? EDIT_WRITE : EDIT_REMOVE, items->path, data_file(items->data)));
        if (!items->wanted_by)
            continue;
        AUTO_FREE char *link = xformat(UNIT_DIRECTORY "/%s.wants/%s", items->wanted_by, items->data);
        AUTO_FREE char *unit = xformat("../%s", items->data);
        TRY(change(disk, present ? EDIT_MAKE_LINK : EDIT_REMOVE, link, unit));
    }
    return 0;
}

static int copy_in(const struct system_disk *disk, const char *from, const char *to)
{
    struct stat status;
    if (stat(from, &status) < 0)
        return fail_errno("cannot read %s", from);
    AUTO(strings_free) struct strings names = {0};
    AUTO(edits_free) struct edits edits = {0};
    if (S_ISDIR(status.st_mode)) {
        TRY(directory_list(from, &names));
    } else {
        TRY(system_edit(&disk->chain, EDIT_WRITE, to, NULL, "equip", &edits));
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

static int remove_tree(const struct system_disk *disk, const char *path)
{
    AUTO(strings_free) struct strings names = {0};
    unsigned partition;
    AUTO_FREE char *resolved = NULL;
    TRY(system_locate(&disk->chain, path, &partition, &resolved));
    if (ends_with(resolved, strstr(path, "/bootshift/"))) /* never through a link */
        TRY(system_list(&disk->chain, path, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *inner = xformat("%s/%s", path, *name);
        TRY(remove_tree(disk, inner));
    }
    return change(disk, EDIT_REMOVE, path, NULL);
}

/* The build directory or the unpacked tarball may be gone by the first boot, or be in /tmp. */
static int install_program(const struct system_disk *disk)
{
    const char *launcher = getenv("BOOTSHIFT_LAUNCHER");
    AUTO_FREE char *self = realpath(launcher ? launcher : "/proc/self/exe", NULL);
    if (self && starts_with(self, HELPER_DIRECTORY "/"))
        return 0;
    TRY(remove_tree(disk, HELPER_DIRECTORY "/bin"));
    TRY(remove_tree(disk, HELPER_DIRECTORY "/lib"));
    if (!launcher && (streq(self, "/usr/sbin/bootshift") || streq(self, "/usr/local/sbin/bootshift")))
        return 0;
    if (!launcher || !self)
        return copy_in(disk, "/proc/self/exe", HELPER_DIRECTORY "/bin/bootshift");
    AUTO_FREE char *bin = path_parent(self);
    AUTO_FREE char *libraries = xformat("%s/../lib", bin);
    TRY(copy_in(disk, libraries, HELPER_DIRECTORY "/lib"));
    return copy_in(disk, self, HELPER_DIRECTORY "/bin/bootshift");
}

int equipment_install(const struct system_disk *disk, bool is_running)
{
    if (is_running && equipment_has_systemd(&disk->chain))
        TRY(install_program(disk));
    return set_items(disk, lasting, true);
}

int equipment_remove(const struct system_disk *disk)
{
    AUTO(strings_free) struct strings left = {0};
    TRY(set_items(disk, lasting, false));
    TRY(remove_tree(disk, HELPER_DIRECTORY "/bin"));
    TRY(remove_tree(disk, HELPER_DIRECTORY "/lib"));
    TRY(system_list(&disk->chain, HELPER_DIRECTORY, &left));
    return left.count ? 0 : change(disk, EDIT_REMOVE, HELPER_DIRECTORY, NULL);
}

int equipment_start_trial(const struct system_disk *drive)
{
    TRY(set_items(drive, for_trial, true));
    return change(drive, EDIT_WRITE, ON_TRIAL_PATH, "pending\n");
}

int equipment_end_trial(const struct system_disk *drive)
{
    TRY(change(drive, EDIT_REMOVE, ON_TRIAL_PATH, NULL));
    return set_items(drive, for_trial, false);
}
