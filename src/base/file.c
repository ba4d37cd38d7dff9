#include "bootshift/base/file.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int file_scan_at(int directory, const char *path, take_piece *take, void *context)
{
    /* O_NONBLOCK: a FIFO in a file's place must not hang us. */
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno("cannot open %s", path);
    for (;;) {
        char piece[16384];
        ssize_t got = read(fd, piece, sizeof(piece));
        if (got == 0)
            return 1;
        if (got < 0)
            return fail_errno("cannot read %s", path);
        TRY(take(context, piece, (size_t)got));
    }
}

int collect_piece(void *context, const char *data, size_t size)
{
    struct collection *collection = context;
    if ((collection->taken += size) > collection->limit)
        return refuse("%s is larger than the limit of %s", collection->path,
                      format_size(collection->limit).text);
    text_add(collection->out, data, size);
    return 0;
}

int file_read_at(int directory, const char *path, size_t limit, struct text *out)
{
    if (!TRY(file_scan_at(directory, path, collect_piece, &(struct collection){path, limit, 0, out})))
        return 0;
    text_add(out, "", 0);
    return 1;
}

int file_read(const char *path, size_t limit, struct text *out)
{
    return file_read_at(AT_FDCWD, path, limit, out);
}

static int fill_replacement(int directory, const char *name, int *fd, const void *data, size_t size,
                            mode_t mode)
{
    struct stat old;
    if (fstatat(directory, name, &old, 0) == 0) {
        mode = old.st_mode & 07777;
        if (fchown(*fd, old.st_uid, old.st_gid) < 0 && errno != EPERM)
            return fail_errno("cannot keep the owner of %s", name);
    }
    /* FAT has no modes, and says EPERM. */
    if (fchmod(*fd, mode) < 0 && errno != EPERM)
        return fail_errno("cannot set the mode of %s", name);
    TRY(write_exactly(*fd, data, size, 0, name));
    return close_written(fd, name);
}

int file_replace_at(int directory, const char *name, const void *data, size_t size, mode_t mode)
{
    /* A fixed name, so that the next attempt clears away what a crash left. */
    AUTO_FREE char *temporary = xformat(".%s.bootshift-new", name);
    unlinkat(directory, temporary, 0);
    AUTO_CLOSE int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("cannot write %s", name);
    int status = fill_replacement(directory, name, &fd, data, size, mode);
    if (status == 0 && renameat(directory, temporary, directory, name) < 0)
        status = fail_errno("cannot replace %s", name);
    if (status < 0) {
        unlinkat(directory, temporary, 0);
        return status;
    }
    return fsync(directory) < 0 ? fail_errno("cannot flush the directory of %s", name) : 0;
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode)
{
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return fail("cannot write %s: it is not a regular file", path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return fail_errno("cannot write %s", path);
    return with_context(file_replace_at(directory, path_name(path), data, size, mode), "in %s", parent);
}

int file_poke(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    int status = write(fd, value, strlen(value)) < 0 ? fail_errno("cannot write to %s", path) : 0;
    return close(fd) < 0 && status == 0 ? fail_errno("cannot write to %s", path) : status;
}

int directory_list_at(int directory, const char *path, struct strings *names)
{
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno("cannot open %s", path);
    DIR *stream = fdopendir(fd);
    if (!stream) {
        close_descriptor(&fd);
        return fail_errno("cannot list %s", path);
    }
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(stream)))
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strings_add(names, entry->d_name);
    int status = errno ? fail_errno("cannot list %s", path) : 1;
    closedir(stream);
    strings_sort(names);
    return status;
}

int directory_list(const char *path, struct strings *names)
{
    return directory_list_at(AT_FDCWD, path, names);
}

int directory_make(const char *path, mode_t mode)
{
    struct stat found;
    if (stat(path, &found) == 0)
        return S_ISDIR(found.st_mode) ? 0 : fail("%s is not a directory", path);
    AUTO_FREE char *parent = path_parent(path);
    if (errno == ENOENT && !streq(parent, path))
        TRY(directory_make(parent, 0755));
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return fail_errno("cannot create %s", path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? 0 : close_written(&fd, parent);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return !slash ? xstrdup(".") : xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int read_exactly(int fd, void *data, size_t size, uint64_t offset, const char *name)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return fail("cannot read %s at byte %" PRIu64 ": it ends there", name, offset + done);
        if (got < 0 && errno != EINTR)
            return fail_errno("cannot read %s at byte %" PRIu64, name, offset + done);
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

int write_exactly(int fd, const void *data, size_t size, uint64_t offset, const char *name)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (put == 0)
            errno = ENOSPC;
        if (put <= 0 && errno != EINTR)
            return fail_errno("cannot write to %s at byte %" PRIu64, name, offset + done);
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

int close_written(int *fd, const char *name)
{
    /* EINVAL: the filesystem has nothing to flush. */
    int status = fsync(*fd) < 0 && errno != EINVAL ? fail_errno("cannot flush %s", name) : 0;
    if (close(*fd) < 0 && status == 0)
        status = fail_errno("cannot close %s", name);
    *fd = -1;
    return status;
}

int random_fill(void *data, size_t size)
{
    /* Not getrandom(), which can wait for minutes on a headless board that has just booted. */
    AUTO_CLOSE int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno("cannot open /dev/urandom") : read_exactly(fd, data, size, 0, "/dev/urandom");
}
