#include "bootshift/upkeep/backup_timer.h"

#include "bootshift/base/embedded.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/running.h"
#include "bootshift/system/system.h"
#include "bootshift/upkeep/backup_target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNITS "/etc/systemd/system"
#define REMINDER_PATH "/etc/profile.d/bootshift-backup.sh"
#define COPY_DIRECTORY "/usr/local/lib/bootshift-backup"
#define PROGRAM_LIMIT ((size_t)(128 * MIB))

int backup_timer_require(void)
{
    if (running_under_systemd())
        return 0;
    return with_remedy(refuse("--every needs systemd, which this system does not run"),
                       "Make the first backup without it, and have cron run the same command.");
}

static int systemctl(const char *const *argv)
{
    if (sysroot_forbids("run systemctl") < 0 || !running_under_systemd())
        return 0;
    return run(&(struct run){.argv = argv, .uninterruptible = true, .timeout_seconds = 300});
}

static int put_file(const char *path, const struct text *content, mode_t mode)
{
    AUTO_FREE char *real = sys_path("%s", path);
    AUTO_FREE char *directory = path_parent(real);
    TRY(directory_make(directory, 0755));
    return file_replace(real, text_string(content), content->size, mode);
}

/* `values` has each placeholder, followed by its value. */
static int put_template(const char *path, const char *template, const char *const *values)
{
    AUTO(text_free) struct text content = {0};
    for (const char *rest = data_file(template); *rest;) {
        const char *const *pair = values;
        while (*pair && !starts_with(rest, *pair))
            pair += 2;
        text_add(&content, *pair ? pair[1] : rest, *pair ? strlen(pair[1]) : 1);
        rest += *pair ? strlen(*pair) : 1;
    }
    return put_file(path, &content, 0644);
}

static int copy_program_file(const char *from, const char *directory, const char *name)
{
    AUTO(text_free) struct text content = {0};
    AUTO_FREE char *to = xformat(COPY_DIRECTORY "/%s/%s", directory, name);
    if (!TRY(file_read(from, PROGRAM_LIMIT, &content)))
        return fail("%s is missing", from);
    return put_file(to, &content, 0755);
}

/* A build directory or an unpacked tarball may go, and root must not run what another user can change. */
static int place_program(char **path)
{
    AUTO_FREE char *self = program_path();
    AUTO_FREE char *bin = path_parent(self);
    AUTO_FREE char *lib = xformat("%s/../lib", bin);
    AUTO(strings_free) struct strings libraries = {0};
    bool is_in_place =
        streq(bin, "/usr/sbin") || streq(bin, "/usr/local/sbin") || streq(bin, COPY_DIRECTORY "/bin");
    *path = xstrdup(is_in_place ? self : COPY_DIRECTORY "/bin/bootshift");
    if (is_in_place)
        return 0;
    if (getenv("BOOTSHIFT_LAUNCHER"))
        TRY(directory_list(lib, &libraries));
    FOR_EACH (name, &libraries) {
        AUTO_FREE char *library = xformat("%s/%s", lib, *name);
        TRY(copy_program_file(library, "lib", *name));
    }
    return copy_program_file(self, "bin", "bootshift");
}

/* As systemd escapes it: in a unit's name, or with `keeps_slashes` in an argument. */
static void add_escaped(struct text *out, const char *string, bool keeps_slashes)
{
    for (const char *each = string; *each; each++)
        if (*each == '/')
            text_add_string(out, keeps_slashes ? "/" : "-");
        else if (keeps_slashes && strchr("$%", *each))
            text_format(out, "%c%c", *each, *each);
        else if ((*each >= '0' && *each <= '9') || ((*each | 0x20) >= 'a' && (*each | 0x20) <= 'z') ||
                 strchr(":_", *each) || (*each == '.' && each > string) || (*each == '-' && keeps_slashes))
            text_add(out, each, 1);
        else
            text_format(out, "\\x%02x", (unsigned char)*each);
}

/* The files of one backup. */
struct unit_paths {
    char *timer_name, *timer, *service, *link;
};

static struct unit_paths unit_paths_of(const struct backup *backup)
{
    return (struct unit_paths){
        xformat(BACKUP_UNIT_PREFIX "%u.timer", backup->number),
        xformat(UNITS "/" BACKUP_UNIT_PREFIX "%u.timer", backup->number),
        xformat(UNITS "/" BACKUP_UNIT_PREFIX "%u.service", backup->number),
        sys_path(UNITS "/timers.target.wants/" BACKUP_UNIT_PREFIX "%u.timer", backup->number)};
}

static void unit_paths_free(struct unit_paths *paths)
{
    free(paths->timer_name);
    free(paths->timer);
    free(paths->service);
    free(paths->link);
}

static int write_service(const struct settings *settings, const struct backup *backup, const char *path,
                         const char *number)
{
    AUTO_FREE char *program = NULL;
    AUTO_FREE char *state_dir = path_absolute(settings->state_dir);
    AUTO(text_free) struct text command = {0};
    AUTO(text_free) struct text mount = {0};
    TRY(place_program(&program));
    text_format(&command, "%s backup --scheduled %s", program, number);
    if (!streq(settings->state_dir, DEFAULT_STATE_DIR)) {
        text_add_string(&command, " --state-dir ");
        add_escaped(&command, state_dir, true);
    }
    bool is_on_root = !backup->mount_point || streq(backup->mount_point, "/");
    add_escaped(&mount, is_on_root ? "/" : backup->mount_point + 1, false);
    text_add_string(&mount, ".mount");
    return put_template(path, "backup.service",
                        ARGV("@NUMBER@", number, "@COMMAND@", command.data, "@MOUNT@", mount.data));
}

static int install(const struct settings *settings, const struct backup *backup)
{
    AUTO(unit_paths_free) struct unit_paths paths = unit_paths_of(backup);
    AUTO_FREE char *number = xformat("%u", backup->number);
    AUTO_FREE char *wants = path_parent(paths.link);
    TRY(write_service(settings, backup, paths.service, number));
    TRY(put_template(paths.timer, "backup.timer",
                     ARGV("@NUMBER@", number, "@DAYS@", backup->every == INTERVAL_WEEKLY ? "Sun" : "*-*-*")));
    TRY(put_template(REMINDER_PATH, "backup-reminder.sh", ARGV(NULL)));
    TRY(directory_make(wants, 0755));
    if (symlink(paths.timer, paths.link) < 0 && errno != EEXIST)
        return fail_errno("cannot make the link %s", paths.link);
    TRY(systemctl(ARGV("systemctl", "daemon-reload")));
    return systemctl(ARGV("systemctl", "restart", paths.timer_name));
}

static int remove_file(const char *path)
{
    AUTO_FREE char *real = sys_path("%s", path);
    return access(real, F_OK) < 0 && errno == ENOENT ? 0 : file_remove(real);
}

static int remove_shared_files(void)
{
    AUTO(strings_free) struct strings units = {0};
    AUTO_FREE char *copy = sys_path(COPY_DIRECTORY);
    sys_list(&units, UNITS);
    FOR_EACH (unit, &units)
        if (starts_with(*unit, BACKUP_UNIT_PREFIX) && ends_with(*unit, ".timer"))
            return 0;
    TRY(remove_file(REMINDER_PATH));
    return RUN("rm", "-rf", "--one-file-system", copy);
}

static int uninstall(const struct backup *backup)
{
    AUTO(unit_paths_free) struct unit_paths paths = unit_paths_of(backup);
    AUTO_FREE char *stamp = xformat("/var/lib/systemd/timers/stamp-%s", paths.timer_name);
    if (!sys_exists("%s", paths.timer) && !sys_exists("%s", paths.service))
        return 0;
    if (sys_exists("%s", paths.timer))
        TRY(systemctl(ARGV("systemctl", "stop", paths.timer_name)));
    backup_timer_reset(backup);
    if (unlink(paths.link) < 0 && errno != ENOENT)
        return fail_errno("cannot remove %s", paths.link);
    for (const char *const *path = ARGV(paths.timer, paths.service, stamp); *path; path++)
        TRY(remove_file(*path));
    TRY(remove_shared_files());
    return systemctl(ARGV("systemctl", "daemon-reload"));
}

int backup_timer_apply(const struct settings *settings, const struct backup *backup)
{
    writing_begins();
    return backup->every ? install(settings, backup) : uninstall(backup);
}

void backup_timer_reset(const struct backup *backup)
{
    AUTO_FREE char *service = xformat(BACKUP_UNIT_PREFIX "%u.service", backup->number);
    if (sys_exists(UNITS "/%s", service) && systemctl(ARGV("systemctl", "reset-failed", service)) < 0)
        progress_detail("%s", error_last()->cause);
}
