#include "bootshift/fs/volume.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"
#include "bootshift/fs/locks.h"
#include "bootshift/fs/mount.h"
#include "bootshift/fs/mtools.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_LIMIT 40

struct volume {
    bool is_open;
    bool writable;
    const char *directory; /* NULL for FAT through mtools */
    struct private_mount mount;
    struct fat_files fat;
    struct volume_watcher watcher;
    unsigned number;
};

struct volumes {
    const struct medium *medium;
    const struct table *table;
    bool writable;
    struct volume items[PARTITION_LIMIT];
};

/* Follows links by hand: the kernel would take an absolute one to the running system's files. */
static int follow(const struct volume *volume, const char *path, bool follow_last, struct text *done,
                  int *links)
{
    AUTO(strings_free) struct strings parts = {0};
    strings_split(&parts, path, "/");
    text_add(done, "", 0);
    FOR_EACH (part, &parts) {
        size_t before = done->size;
        if (streq(*part, "..") && before)
            done->data[done->size = (size_t)(strrchr(done->data, '/') - done->data)] = '\0';
        if (streq(*part, ".") || streq(*part, ".."))
            continue;
        text_format(done, "/%s", *part);
        if (!volume->directory || (!follow_last && !part[1]))
            continue;
        char destination[PATH_MAX] = {0};
        AUTO_FREE char *real = xformat("%s%s", volume->directory, done->data);
        if (readlink(real, destination, sizeof(destination) - 1) < 0) {
            if (errno != EINVAL && errno != ENOENT && errno != ENOTDIR)
                return fail_errno("cannot follow %s", done->data);
            continue;
        }
        if (++*links > LINK_LIMIT)
            return refuse("%s is a loop of symbolic links", done->data);
        done->data[done->size = *destination == '/' ? 0 : before] = '\0';
        TRY(follow(volume, destination, true, done, links));
    }
    return 0;
}

struct location {
    char *inside; /* from the filesystem's top */
    char *real;   /* for system calls; NULL for mtools */
};

static void location_free(struct location *location)
{
    free(location->inside);
    free(location->real);
}

static int locate(const struct volume *volume, const char *path, bool follow_last, struct location *out)
{
    AUTO(text_free) struct text done = {0};
    int links = 0;
    TRY(follow(volume, path, follow_last, &done, &links));
    out->inside = xstrdup(done.size ? done.data : "/");
    out->real = volume->directory ? xformat("%s%s", volume->directory, out->inside) : NULL;
    return 0;
}

/* Messages name a file as its user knows it, not by our private mount. */
static int renamed(const struct volume *volume, int status)
{
    if (status < 0)
        error_hide(volume->directory);
    return status;
}

int volume_resolve(struct volume *volume, const char *path, char **resolved)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate(volume, path, true, &file));
    *resolved = xstrdup(file.inside);
    return 0;
}

const char *volume_directory(const struct volume *volume)
{
    return volume->directory;
}

int volume_kind(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    struct stat found;
    TRY(locate(volume, path, true, &file));
    if (!file.real)
        return mtools_kind(&volume->fat, file.inside);
    if (lstat(file.real, &found) < 0)
        return errno == ENOENT || errno == ENOTDIR ? FILE_MISSING : fail_errno("cannot examine %s", path);
    return S_ISREG(found.st_mode) ? FILE_REGULAR : S_ISDIR(found.st_mode) ? FILE_DIRECTORY : FILE_OTHER;
}

int volume_scan(struct volume *volume, const char *path, take_piece *take, void *context)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate(volume, path, true, &file));
    int kind = TRY(volume_kind(volume, path));
    if (kind != FILE_REGULAR)
        return kind == FILE_MISSING ? 0 : refuse("%s is not a regular file", path);
    if (file.real)
        return renamed(volume, file_scan_at(AT_FDCWD, file.real, take, context));
    TRY(mtools_scan(&volume->fat, file.inside, take, context));
    return 1;
}

int volume_read(struct volume *volume, const char *path, size_t limit, struct text *out)
{
    if (!TRY(volume_scan(volume, path, collect_piece, &(struct collection){path, limit, 0, out})))
        return 0;
    text_add(out, "", 0);
    return 1;
}

int volume_list(struct volume *volume, const char *path, struct strings *names)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate(volume, path, true, &file));
    return file.real ? renamed(volume, directory_list(file.real, names))
                     : mtools_list(&volume->fat, file.inside, names);
}

static int locate_for_change(const struct volume *volume, const char *path, bool follow_last,
                             struct location *out)
{
    writing_begins();
    if (!volume->writable)
        return fail("cannot change %s: its filesystem was opened for reading", path);
    return locate(volume, path, follow_last, out);
}

static int make_parent(const struct volume *volume, const struct location *file)
{
    AUTO_FREE char *parent = path_parent(file->real);
    return renamed(volume, directory_make(parent, 0755));
}

/* The whole filesystem: loaders do not replay journals, and FAT flushes no directory by itself. */
static int flush(const struct volume *volume)
{
    return volume->mount.path ? private_mount_flush(&volume->mount) : 0;
}

static void drop_cached(const struct volume *volume, const struct location *file)
{
    AUTO_CLOSE int fd = file->real ? open(file->real, O_RDONLY | O_CLOEXEC) : -1;
    posix_fadvise(file->real ? fd : volume->fat.loop.fd, 0, 0, POSIX_FADV_DONTNEED);
}

static int read_back(struct volume *volume, const struct location *file, const void *data, size_t size)
{
    AUTO(text_free) struct text found = {0};
    drop_cached(volume, file);
    if (volume_read(volume, file->inside, size, &found) <= 0 || found.size != size ||
        (size && memcmp(found.data, data, size) != 0))
        return fault("%s does not read back as it was written", file->inside);
    return 0;
}

int volume_write(struct volume *volume, const char *path, const void *data, size_t size, unsigned mode)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, true, &file));
    if (volume->watcher.before_write)
        TRY(volume->watcher.before_write(volume->watcher.context, volume->number, volume, file.inside));
    if (file.real) {
        TRY(make_parent(volume, &file));
        int locks = locks_of(file.real);
        TRY(locks_set(file.real, 0, path));
        TRY(renamed(volume, file_replace(file.real, data, size, mode)));
        TRY(locks_set(file.real, locks, path));
        TRY(flush(volume));
    } else {
        TRY(mtools_write(&volume->fat, file.inside, data, size));
    }
    return read_back(volume, &file, data, size);
}

int volume_copy(struct volume *source, const char *from, struct volume *target, const char *to)
{
    AUTO(location_free) struct location old_file = {0};
    AUTO(location_free) struct location new_file = {0};
    TRY(locate(source, from, true, &old_file));
    TRY(locate_for_change(target, to, true, &new_file));
    int status = old_file.real && new_file.real
                     ? RUN("cp", "-T", "--preserve=timestamps", old_file.real, new_file.real)
                     : mtools_copy(old_file.real ? NULL : &source->fat,
                                   old_file.real ? old_file.real : old_file.inside,
                                   new_file.real ? NULL : &target->fat,
                                   new_file.real ? new_file.real : new_file.inside);
    TRY(with_context(status, "cannot copy %s", from));
    TRY(flush(target));
    drop_cached(target, &new_file);
    return 0;
}

int volume_make_directory(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, true, &file));
    return file.real ? renamed(volume, directory_make(file.real, 0755))
                     : mtools_make_directory(&volume->fat, file.inside);
}

int volume_make_link(struct volume *volume, const char *path, const char *destination)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, false, &file));
    if (!file.real)
        return fail("cannot create the link %s: FAT has no links", path);
    TRY(make_parent(volume, &file));
    if ((unlink(file.real) < 0 && errno != ENOENT) || symlink(destination, file.real) < 0)
        return fail_errno("cannot create the link %s", path);
    return flush(volume);
}

int volume_rename(struct volume *volume, const char *from, const char *to)
{
    AUTO(location_free) struct location old_file = {0};
    AUTO(location_free) struct location new_file = {0};
    TRY(locate_for_change(volume, from, false, &old_file));
    TRY(locate(volume, to, false, &new_file));
    if (!old_file.real || !new_file.real)
        return mtools_rename(&volume->fat, old_file.inside, new_file.inside);
    return rename(old_file.real, new_file.real) < 0 ? fail_errno("cannot rename %s", from) : flush(volume);
}

int volume_remove(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, false, &file));
    if (!file.real)
        return mtools_remove(&volume->fat, file.inside);
    if (remove(file.real) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno("cannot remove %s", path);
    return flush(volume);
}

struct volumes *volumes_open(const struct medium *medium, const struct table *table, bool writable)
{
    struct volumes *volumes = xalloc(sizeof(*volumes));
    *volumes = (struct volumes){.medium = medium, .table = table, .writable = writable};
    for (size_t i = 0; i < PARTITION_LIMIT; i++)
        volumes->items[i] =
            (struct volume){.writable = writable, .mount = PRIVATE_MOUNT_CLOSED, .fat.loop = LOOP_CLOSED};
    return volumes;
}

struct volumes *volumes_over_directories(const struct table *table, const char *const *directories)
{
    struct volumes *volumes = volumes_open(NULL, table, true);
    for (size_t i = 0; i < table->count; i++) {
        volumes->items[i].directory = directories[i];
        volumes->items[i].is_open = directories[i] != NULL;
    }
    return volumes;
}

void volumes_watch(struct volumes *volumes, struct volume_watcher watcher)
{
    for (size_t i = 0; i < volumes->table->count; i++) {
        volumes->items[i].watcher = watcher;
        volumes->items[i].number = volumes->table->items[i].number;
    }
}

static bool holds_files(const char *type)
{
    static const char *const types[] = {"ext2", "ext3", "ext4", "vfat", "btrfs", "xfs", "f2fs"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (streq(type, types[i]))
            return true;
    return false;
}

static int open_volume(const struct medium *medium, const struct partition *partition, struct volume *volume)
{
    AUTO(users_free) struct users mounted = {0};
    if (streq(partition->fs.type, "vfat") && !TRY(partition_mount_find(medium, partition, &mounted))) {
        TRY(require_root("look into a disk's filesystems"));
        TRY(program_require("mdir", "mtools"));
        return loop_open(medium, partition->start, partition->size, volume->writable, &volume->fat.loop);
    }
    TRY(private_mount_open(medium, partition, volume->writable, NULL, &volume->mount));
    volume->directory = volume->mount.path;
    return 0;
}

int volumes_get(struct volumes *volumes, unsigned number, struct volume **out)
{
    const struct partition *partition = table_find(volumes->table, number);
    struct volume *volume = partition ? &volumes->items[partition - volumes->table->items] : NULL;
    if (!volume || (!volume->is_open && (!volumes->medium || !holds_files(partition->fs.type))))
        return 0;
    if (!volume->is_open)
        TRY(open_volume(volumes->medium, partition, volume));
    volume->is_open = true;
    *out = volume;
    return 1;
}

int volumes_close(struct volumes **volumes)
{
    int status = 0;
    for (size_t i = 0; *volumes && i < PARTITION_LIMIT; i++) {
        struct volume *volume = &(*volumes)->items[i];
        if (status < 0)
            private_mount_release(&volume->mount);
        else
            status = private_mount_close(&volume->mount);
        fat_files_close(&volume->fat);
    }
    free_pointer(volumes);
    return status;
}

void volumes_release(struct volumes **volumes)
{
    struct error earlier = *error_last();
    volumes_close(volumes);
    *error_last() = earlier;
}
