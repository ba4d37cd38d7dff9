#include "bootshift/base/file.h"

#include "bootshift/base/error.h"
#include "bootshift/base/metadata.h"
#include "bootshift/base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

int file_scan(const struct held_name *file, take_piece *take, void *context)
{
    const char *path = file->path;
    /* O_NONBLOCK: a FIFO in a file's place must not hang us. */
    AUTO_CLOSE int fd = name_open(file, O_RDONLY | O_NONBLOCK);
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

int file_read(const char *path, size_t limit, struct text *out)
{
    AUTO(name_close) struct held_name file = {0};
    if (!TRY(name_find(path, &file)) ||
        !TRY(file_scan(&file, collect_piece, &(struct collection){path, limit, 0, out})))
        return 0;
    text_add(out, "", 0);
    return 1;
}

struct replacement {
    const void *data;
    size_t size;
    mode_t mode;
    const char *label;
    bool keeps_metadata;
};

static int fill_replacement(const struct held_name *file, int *fd, const struct replacement *new)
{
    struct stat found;
    bool exists = name_examine(file, &found) == 0;
    if (exists && (!S_ISREG(found.st_mode) || file->is_kernel_link))
        return fail("cannot write %s: it is not a regular file", file->path);
    /* The content comes first, since a write clears setuid bits and capabilities. */
    TRY(write_exactly(*fd, new->data, new->size, 0, file->path));
    if (exists && new->keeps_metadata) {
        AUTO_CLOSE int old = name_open(file, O_RDONLY | O_NONBLOCK);
        TRY(old < 0 ? fail_errno("cannot open %s", file->path) : metadata_copy(old, *fd, file->path));
    } else if (fchmod(*fd, new->mode) < 0 && errno != EPERM) { /* FAT has no modes */
        return fail_errno("cannot set the mode of %s", file->path);
    }
    if (new->label && fsetxattr(*fd, LABEL_ATTRIBUTE, new->label, strlen(new->label) + 1, 0) < 0 &&
        errno != ENOTSUP)
        return fail_errno("cannot give %s the SELinux label %s", file->path, new->label);
    AUTO_FREE char *directory = xformat("/proc/self/fd/%d", file->directory);
    TRY(label_inherit(*fd, directory, file->path));
    return close_written(fd, file->path);
}

static int replace(const struct held_name *file, const struct replacement *new)
{
    /* A fixed name, so that the next attempt clears away what a crash left. */
    AUTO_FREE char *temporary = xformat(".%s" REPLACEMENT_SUFFIX, file->name);
    int directory = file->directory;
    unlinkat(directory, temporary, 0);
    AUTO_CLOSE int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("cannot write %s", file->path);
    int status = fill_replacement(file, &fd, new);
    if (status == 0 && renameat(directory, temporary, directory, file->name) < 0)
        status = fail_errno("cannot replace %s", file->path);
    if (status < 0) {
        unlinkat(directory, temporary, 0);
        return status;
    }
    return directory_flush(file);
}

int file_replace_at(const struct held_name *file, const void *data, size_t size, mode_t mode,
                    const char *label)
{
    return replace(file, &(struct replacement){data, size, mode, label, true});
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode)
{
    AUTO(name_close) struct held_name file = {0};
    if (!TRY(name_find(path, &file)))
        return fail_errno("cannot write %s", path);
    return replace(&file, &(struct replacement){data, size, mode, NULL, mode & (S_IRWXG | S_IRWXO)});
}

int file_remove(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int directory = TRY(path_open(parent, O_PATH | O_DIRECTORY));
    return unlinkat(directory, path_name(path), 0) < 0 && errno != ENOENT
               ? fail_errno("cannot remove %s", path)
               : 0;
}

int file_poke(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    int status = write(fd, value, strlen(value)) < 0 ? fail_errno("cannot write to %s", path) : 0;
    return close(fd) < 0 && status == 0 ? fail_errno("cannot write to %s", path) : status;
}

int directory_list_at(const struct held_name *directory, struct strings *names)
{
    const char *path = directory->path;
    int fd = name_open(directory, O_RDONLY | O_DIRECTORY);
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
    AUTO(name_close) struct held_name directory = {0};
    return TRY(name_find(path, &directory)) ? directory_list_at(&directory, names) : 0;
}

int directory_make_at(const struct held_name *directory, mode_t mode)
{
    struct stat found;
    if (name_examine(directory, &found) == 0)
        return S_ISDIR(found.st_mode) ? 0 : fail("%s is not a directory", directory->path);
    if (mkdirat(directory->directory, directory->name, mode) < 0)
        return errno == EEXIST ? 0 : fail_errno("cannot create %s", directory->path);
    TRY(directory_flush(directory));
    return 1;
}

int directory_make(const char *path, mode_t mode)
{
    AUTO(name_close) struct held_name entry = {0};
    AUTO_FREE char *parent = path_parent(path);
    if (!TRY(name_find(path, &entry))) {
        if (!streq(parent, path))
            TRY(directory_make(parent, 0755));
        if (!TRY(name_find(path, &entry)))
            return fail_errno("cannot create %s", path);
    }
    TRY(directory_make_at(&entry, mode));
    return 0;
}

int directory_flush(const struct held_name *entry)
{
    AUTO_FREE char *name = xformat("the directory of %s", entry->path);
    AUTO_CLOSE int fd = openat(entry->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == EACCES ? 0 : fail_errno("cannot flush %s", name);
    return fsync(fd) < 0 && errno != EINVAL ? fail_errno("cannot flush %s", name) : 0;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return !slash ? xstrdup(".") : xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

bool path_lies_in(const char *path, const char *directory)
{
    size_t length = streq(directory, "/") ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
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
