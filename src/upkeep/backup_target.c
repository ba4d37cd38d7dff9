#include "bootshift/upkeep/backup_target.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/unfinished.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *path_absolute(const char *path)
{
    char *real = realpath(path, NULL);
    AUTO_FREE char *bare = xstrdup(path);
    for (size_t length = strlen(bare); length > 1 && bare[length - 1] == '/'; length--)
        bare[length - 1] = '\0';
    AUTO_FREE char *parent = path_parent(bare);
    if (real || streq(parent, bare))
        return real ? real : xstrdup(bare);
    AUTO_FREE char *above = path_absolute(parent);
    return xformat("%s/%s", streq(above, "/") ? "" : above, path_name(bare));
}

/* A link in /dev stays as it is: /dev/disk/by-id names a disk, and /dev/sdb only a place. */
static char *usual_form(const char *name)
{
    bool is_bare_device = !strpbrk(name, "/.") && access(name, F_OK) < 0;
    if (is_bare_device)
        return xformat("/dev/%s", name);
    return starts_with(name, "/dev/") ? xstrdup(name) : path_absolute(name);
}

/* An update that was cut short hides the table, and the disk is still the backup. */
static int read_table(const struct medium *medium, struct table *out)
{
    struct unfinished mark;
    if (TRY(unfinished_read(medium, &mark)) && mark.is_update)
        return unfinished_read_table(medium, out);
    return table_read(medium, out);
}

/* Leaves `out` empty unless the name is a disk's. */
static bool identify_disk(const char *name, struct backup_place *out)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (medium_open(name, &medium) < 0 || medium.is_image)
        return false;
    out->path = xstrdup(medium.path);
    if (read_table(&medium, table) >= 0)
        COPY_STRING(out->disk_id, table->id);
    return true;
}

static bool has_id(const char *name, const char *disk_id)
{
    struct backup_place found = {0};
    bool is_it = *disk_id && identify_disk(name, &found) && streq(found.disk_id, disk_id);
    free(found.path);
    return is_it;
}

struct backup *backups_find(const struct backups *backups, const char *name)
{
    AUTO_FREE char *usual = usual_form(name);
    uint64_t number = 0;
    if (!parse_number(name, &number))
        number = 0;
    FOR_EACH (backup, backups)
        if (backup->number == number || has_id(name, backup->target.disk_id))
            return backup;
    FOR_EACH (backup, backups)
        if (strings_contain(&backup->names, usual))
            return backup;
    return NULL;
}

void backup_remember_name(struct backup *backup, const char *name)
{
    AUTO_FREE char *usual = usual_form(name);
    uint64_t number;
    if (!parse_number(name, &number) && !strings_contain(&backup->names, usual))
        strings_add(&backup->names, usual);
}

int backup_begin(const char *name, bool is_series, struct backup *out)
{
    AUTO(medium_close) struct medium target = MEDIUM_CLOSED;
    struct stat found;
    uint64_t number;
    bool exists = stat(name, &found) == 0;
    if (parse_number(name, &number))
        return with_remedy(refuse("there is no backup %s", name), "'sudo bootshift status' lists them.");
    if (is_series && !exists)
        return with_remedy(refuse_errno("cannot use the directory %s", name),
                           "Mount the drive or share that is to hold it, and make it with mkdir.");
    if (is_series && !S_ISDIR(found.st_mode))
        return bad_usage("--keep needs a directory for its images, and %s is none", name);
    if (!is_series && exists && S_ISDIR(found.st_mode))
        return with_remedy(bad_usage("%s is a directory", name),
                           "Add --keep N for dated images there, or name one image in it.");
    if (!is_series)
        TRY(medium_open_or_plan(name, 0, 512, &target));
    out->kind = is_series ? BACKUP_SERIES : target.is_image ? BACKUP_IMAGE : BACKUP_DISK;
    out->target.path = out->kind == BACKUP_DISK ? xstrdup(target.path) : path_absolute(name);
    if (out->kind != BACKUP_DISK)
        strings_add(&out->names, out->target.path);
    return 0;
}

void backup_set_source(struct backup *backup, const char *name)
{
    free(backup->source.path);
    backup->source = (struct backup_place){0};
    if (!identify_disk(name, &backup->source)) {
        backup->source.path = starts_with(name, "/dev/") ? xstrdup(name) : path_absolute(name);
    } else if (drive_holds_root(path_name(backup->source.path))) {
        /* Its owner means the system, wherever that goes next. */
        free(backup->source.path);
        backup->source = (struct backup_place){0};
    }
}

int backup_place_find(struct backup_place *place)
{
    AUTO(drives_free) struct drives drives = {0};
    AUTO(strings_free) struct strings found = {0};
    if (!*place->disk_id || has_id(place->path, place->disk_id))
        return 1;
    drives_list(&drives);
    FOR_EACH (drive, &drives) {
        AUTO_FREE char *node = sys_device(drive->name);
        if (has_id(node, place->disk_id))
            strings_add(&found, node);
    }
    if (found.count > 1)
        return with_remedy(
            refuse("%s and %s both have the disk ID %s", found.items[0], found.items[1], place->disk_id),
            "Detach the one that is not meant.");
    if (found.count) {
        free(place->path);
        place->path = xstrdup(found.items[0]);
    }
    return (int)found.count;
}

static bool lies_in(const char *path, const char *directory)
{
    size_t length = streq(directory, "/") ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

/* The deepest of a table's mount points that holds the directory; "/" without one. */
static char *deepest_mount(const char *table_path, const char *directory)
{
    struct libmnt_table *table = mnt_new_table_from_file(table_path);
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    char *deepest = xstrdup("/");
    for (struct libmnt_fs *each; table && cursor && mnt_table_next_fs(table, cursor, &each) == 0;) {
        const char *target = mnt_fs_get_target(each);
        if (!target || *target != '/' || streq(mnt_fs_get_fstype(each), "autofs"))
            continue;
        AUTO_FREE char *point = xstrdup(target);
        if (strlen(point) > 1 && ends_with(point, "/"))
            point[strlen(point) - 1] = '\0';
        if (lies_in(directory, point) && strlen(point) > strlen(deepest)) {
            free(deepest);
            deepest = xstrdup(point);
        }
    }
    mnt_free_iter(cursor);
    mnt_unref_table(table);
    return deepest;
}

int backup_check_mount(struct backup *backup)
{
    const char *path = backup->target.path;
    AUTO_FREE char *directory = backup->kind == BACKUP_SERIES ? xstrdup(path) : path_parent(path);
    /* This wakes an automounter. */
    AUTO_CLOSE int held = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *fstab = sys_path("/etc/fstab");
    AUTO_FREE char *listed = deepest_mount(fstab, directory);
    AUTO_FREE char *mounted = deepest_mount("/proc/self/mountinfo", directory);
    const char *missing = !lies_in(mounted, listed) ? listed
                          : backup->mount_point && !lies_in(mounted, backup->mount_point)
                              ? backup->mount_point
                              : NULL;
    if (missing)
        return with_remedy(refuse("%s is not mounted, so %s cannot be reached", missing, path),
                           "Mount it, and run the backup again.");
    free(backup->mount_point);
    backup->mount_point = xstrdup(mounted);
    return 0;
}

bool backup_read_lineage(const char *name, struct lineage *out)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if ((name ? medium_open(name, &medium) : medium_open_root(&medium)) < 0 ||
        read_table(&medium, table) < 0 || !table->count)
        return false;
    AUTO(volumes_release) struct volumes *volumes = volumes_open(&medium, table, false);
    if (lineage_read(&(struct open_disk){&medium, table, volumes}, out) < 0)
        lineage_free(out);
    for (size_t i = 0; out->count && i < out->items[0].count; i++) {
        const struct named_volume *volume = &out->items[0].items[i];
        const struct partition *partition = table_find(table, volume->name.partition);
        if (volume->role == VOLUME_ROOT && partition && *partition->luks.uuid)
            return true;
    }
    return false;
}
