#include "bootshift/fs/volume.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/metadata.h"
#include "bootshift/base/progress.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/labels.h"
#include "bootshift/fs/locks.h"
#include "fs/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_LIMIT 40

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
    char *inside;            /* from the filesystem's top */
    struct held_name name;   /* closed for mtools, and where a directory on the way is missing */
    struct lifted directory; /* the locks of the one that holds it */
};

static void location_free(struct location *location)
{
    locks_release(&location->directory);
    free(location->inside);
    name_close(&location->name);
}

/* A link that a user puts on the way after follow() has passed is not followed. */
static int locate(const struct volume *volume, const char *path, bool follow_last, struct location *out)
{
    AUTO(text_free) struct text done = {0};
    int links = 0;
    TRY(follow(volume, path, follow_last, &done, &links));
    out->inside = xstrdup(done.size ? done.data : "/");
    return volume->directory ? name_find_beneath(volume->directory, out->inside, &out->name) : 1;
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

const char *volume_private_node(const struct volume *volume)
{
    return volume->mount.path && volume->mount.loop.fd >= 0 ? volume->mount.node : NULL;
}

const char *volume_node(const struct volume *volume)
{
    return volume->mount.path ? volume->mount.node : NULL;
}

void volume_warm(const struct volume *volume, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    if (volume->mount.path && filesystem->warm)
        filesystem->warm(volume->mount.node);
}

int volume_kind(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    struct stat found;
    if (!TRY(locate(volume, path, true, &file)))
        return FILE_MISSING;
    if (!volume->directory)
        return mtools_kind(&volume->fat, file.inside);
    if (name_examine(&file.name, &found) < 0)
        return errno == ENOENT ? FILE_MISSING : fail_errno("cannot examine %s", path);
    return S_ISREG(found.st_mode) ? FILE_REGULAR : S_ISDIR(found.st_mode) ? FILE_DIRECTORY : FILE_OTHER;
}

int volume_mode_for_copy(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    struct stat found;
    if (!TRY(locate(volume, path, true, &file)) || !volume->directory)
        return 0644;
    if (name_examine(&file.name, &found) < 0)
        return errno == ENOENT ? 0644 : fail_errno("cannot examine %s", path);
    AUTO_FREE char *parent = path_parent(file.inside);
    if (!(found.st_mode & (S_ISDIR(found.st_mode) ? S_IXOTH : S_IROTH)))
        return 0600;
    return streq(file.inside, "/") ? 0644 : volume_mode_for_copy(volume, parent);
}

int volume_scan(struct volume *volume, const char *path, take_piece *take, void *context)
{
    AUTO(location_free) struct location file = {0};
    int kind = TRY(locate(volume, path, true, &file)) ? TRY(volume_kind(volume, path)) : FILE_MISSING;
    if (kind != FILE_REGULAR)
        return kind == FILE_MISSING ? 0 : refuse("%s is not a regular file", path);
    if (volume->directory)
        return file_scan(&file.name, take, context);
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

static int stop_at_first_byte(void *has_bytes, const char *data, size_t size)
{
    (void)data;
    *(bool *)has_bytes = size > 0;
    return size ? ERROR_FAILED : 0;
}

/* mtools lists no sizes in a form that is safe to parse. */
int volume_is_empty(struct volume *volume, const char *path)
{
    bool has_bytes = false;
    if (TRY(volume_kind(volume, path)) != FILE_REGULAR)
        return 0;
    int status = volume_scan(volume, path, stop_at_first_byte, &has_bytes);
    return has_bytes ? 0 : status;
}

int volume_list(struct volume *volume, const char *path, struct strings *names)
{
    AUTO(location_free) struct location file = {0};
    if (!TRY(locate(volume, path, true, &file)))
        return 0;
    return volume->directory ? directory_list_at(&file.name, names)
                             : mtools_list(&volume->fat, file.inside, names);
}

static int locate_for_change(struct volume *volume, const char *path, bool follow_last, struct location *out)
{
    writing_begins();
    if (!volume->writable)
        return fail("cannot change %s: its filesystem was opened for reading", path);
    int found = TRY(locate(volume, path, follow_last, out));
    strings_add(&volume->changes, out->inside);
    return found;
}

static int unlock_directory(struct location *file)
{
    AUTO_FREE char *held = xformat("/proc/self/fd/%d/.", file->name.directory);
    AUTO_FREE char *name = path_parent(file->inside);
    return locks_lift(held, name, &file->directory);
}

static int lock_directory(struct location *file)
{
    AUTO_FREE char *name = path_parent(file->inside);
    return locks_put_back(&file->directory, name);
}

static int make_directory(const struct volume *volume, const char *inside, mode_t mode);

static int make_parent(const struct volume *volume, struct location *file)
{
    AUTO_FREE char *parent = path_parent(file->inside);
    if (!streq(parent, file->inside))
        TRY(make_directory(volume, parent, 0755));
    name_close(&file->name);
    return TRY(name_find_beneath(volume->directory, file->inside, &file->name))
               ? 0
               : fail_errno("cannot create %s", file->inside);
}

/* One that exists gets a label too if it lacks it, as it may after a power cut. */
static int make_directory(const struct volume *volume, const char *inside, mode_t mode)
{
    AUTO(location_free) struct location directory = {.inside = xstrdup(inside)};
    TRY(make_parent(volume, &directory));
    if (name_examine(&directory.name, &(struct stat){0}) < 0)
        TRY(unlock_directory(&directory));
    bool is_new = TRY(directory_make_at(&directory.name, mode));
    TRY(label_apply(volume->directory, inside, is_new));
    return lock_directory(&directory);
}

/* The whole filesystem: loaders do not replay journals, and FAT flushes no directory by itself. */
static int flush(const struct volume *volume)
{
    return volume->mount.path ? private_mount_flush(&volume->mount) : 0;
}

static void drop_cached(const struct volume *volume, const struct location *file)
{
    AUTO_CLOSE int fd = volume->directory ? name_open(&file->name, O_RDONLY | O_NONBLOCK) : -1;
    posix_fadvise(volume->directory ? fd : volume->fat.loop.fd, 0, 0, POSIX_FADV_DONTNEED);
}

static int read_back(struct volume *volume, const struct location *file, const void *data, size_t size)
{
    AUTO(text_free) struct text found = {0};
    drop_cached(volume, file);
    int status = volume_read(volume, file->inside, size, &found);
    if (status < 0)
        TRY(interrupt_check());
    if (status <= 0 || found.size != size || (size && memcmp(found.data, data, size) != 0))
        return fault("%s does not read back as it was written", file->inside);
    return 0;
}

static int write_file(const struct volume *volume, struct location *file, const void *data, size_t size,
                      mode_t mode)
{
    TRY(make_parent(volume, file));
    AUTO_FREE char *held = name_as_path(&file->name);
    AUTO_FREE char *present = label_read(held);
    AUTO_FREE char *label = NULL;
    if (!present)
        TRY(label_choose(volume->directory, file->inside, S_IFREG, &label));
    AUTO(locks_release) struct lifted own = {0};
    TRY(unlock_directory(file));
    TRY(locks_lift(held, file->inside, &own));
    TRY(file_replace_at(&file->name, data, size, mode, label));
    TRY(locks_put_back(&own, file->inside));
    TRY(lock_directory(file));
    return flush(volume);
}

int volume_write(struct volume *volume, const char *path, const void *data, size_t size, unsigned mode)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, true, &file));
    if (volume->watcher.before_write)
        TRY(volume->watcher.before_write(volume->watcher.context, volume->number, volume, file.inside));
    TRY(volume->directory ? write_file(volume, &file, data, size, mode)
                          : mtools_write(&volume->fat, file.inside, data, size));
    return read_back(volume, &file, data, size);
}

int volume_copy(struct volume *source, const char *from, struct volume *target, const char *to)
{
    AUTO(location_free) struct location old_file = {0};
    AUTO(location_free) struct location new_file = {0};
    if (!TRY(locate(source, from, true, &old_file)) || !TRY(locate_for_change(target, to, true, &new_file)))
        return fail_errno("cannot copy %s", from);
    AUTO_FREE char *old_path = xformat("%s%s", source->directory ? source->directory : "", old_file.inside);
    AUTO_FREE char *new_path = xformat("%s%s", target->directory ? target->directory : "", new_file.inside);
    if (target->directory)
        TRY(unlock_directory(&new_file));
    int status = source->directory && target->directory
                     ? RUN("cp", "-rT", "--preserve=timestamps", old_path, new_path)
                     : mtools_copy(source->directory ? NULL : &source->fat, old_path,
                                   target->directory ? NULL : &target->fat, new_path);
    TRY(with_context(status, "cannot copy %s", from));
    TRY(lock_directory(&new_file));
    TRY(flush(target));
    drop_cached(target, &new_file);
    return 0;
}

int volume_make_directory(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, true, &file));
    if (!volume->directory)
        return mtools_make_directory(&volume->fat, file.inside);
    TRY(make_directory(volume, file.inside, 0755));
    return flush(volume);
}

int volume_make_private_directory(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    struct stat found;
    bool has_parent = TRY(locate_for_change(volume, path, false, &file));
    if (!volume->directory)
        return mtools_make_directory(&volume->fat, file.inside);
    if (has_parent && name_examine(&file.name, &found) == 0 && S_ISLNK(found.st_mode))
        TRY(volume_remove(volume, file.inside));
    TRY(make_parent(volume, &file));
    TRY(make_directory(volume, file.inside, 0700));
    AUTO_CLOSE int fd = name_open(&file.name, O_RDONLY | O_DIRECTORY);
    /* FAT has neither owners nor modes. */
    if (fd < 0 || ((fchown(fd, 0, 0) < 0 || fchmod(fd, 0700) < 0) && errno != EPERM))
        return fail_errno("cannot make %s private", path);
    return flush(volume);
}

int volume_make_link(struct volume *volume, const char *path, const char *destination)
{
    AUTO(location_free) struct location file = {0};
    TRY(locate_for_change(volume, path, false, &file));
    if (!volume->directory)
        return fail("cannot create the link %s: FAT has no links", path);
    TRY(make_parent(volume, &file));
    TRY(unlock_directory(&file));
    if ((unlinkat(file.name.directory, file.name.name, 0) < 0 && errno != ENOENT) ||
        symlinkat(destination, file.name.directory, file.name.name) < 0)
        return fail_errno("cannot create the link %s", path);
    TRY(label_apply(volume->directory, file.inside, true));
    TRY(lock_directory(&file));
    return flush(volume);
}

int volume_rename(struct volume *volume, const char *from, const char *to)
{
    AUTO(location_free) struct location old_file = {0};
    AUTO(location_free) struct location new_file = {0};
    if (!TRY(locate_for_change(volume, from, false, &old_file)) ||
        !TRY(locate_for_change(volume, to, false, &new_file)))
        return fail_errno("cannot rename %s", from);
    if (!volume->directory)
        return mtools_rename(&volume->fat, old_file.inside, new_file.inside);
    TRY(unlock_directory(&old_file));
    TRY(unlock_directory(&new_file));
    if (renameat(old_file.name.directory, old_file.name.name, new_file.name.directory, new_file.name.name) <
        0)
        return fail_errno("cannot rename %s", from);
    TRY(lock_directory(&old_file));
    TRY(lock_directory(&new_file));
    return flush(volume);
}

int volume_remove(struct volume *volume, const char *path)
{
    AUTO(location_free) struct location file = {0};
    if (!TRY(locate_for_change(volume, path, false, &file)))
        return 0;
    if (!volume->directory)
        return mtools_remove(&volume->fat, file.inside);
    AUTO_FREE char *held = name_as_path(&file.name);
    if (name_examine(&file.name, &(struct stat){0}) < 0 && errno == ENOENT)
        return 0;
    TRY(unlock_directory(&file));
    if (remove(held) < 0)
        return fail_errno("cannot remove %s", path);
    TRY(lock_directory(&file));
    return flush(volume);
}
