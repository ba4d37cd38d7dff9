#include "sync/same_file.h"

#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define PIECE ((size_t)(256 * KIB))

static bool have_same_bytes(int own, int other, uint64_t size)
{
    AUTO_FREE char *pieces = xalloc(2 * PIECE);
    for (uint64_t at = 0; at < size; at += PIECE) {
        size_t length = (size_t)min_u64(PIECE, size - at);
        if (interrupt_check() < 0 || read_exactly(own, pieces, length, at, "") < 0 ||
            read_exactly(other, pieces + PIECE, length, at, "") < 0 ||
            memcmp(pieces, pieces + PIECE, length) != 0)
            return false;
    }
    return true;
}

static bool is_swap(int fd, const struct stat *found)
{
    AUTO_FREE char *header =
        swap_may_be_file(found->st_uid, (uint64_t)found->st_size) ? xalloc(SWAP_HEADER_SIZE) : NULL;
    return header && read_exactly(fd, header, SWAP_HEADER_SIZE, 0, "") == 0 &&
           swap_fills_file(header, (uint64_t)found->st_size);
}

bool is_swap_file(struct volume *volume, const char *path, const struct stat *found)
{
    AUTO(name_close) struct held_name name = {0};
    if (!S_ISREG(found->st_mode) || !swap_may_be_file(found->st_uid, (uint64_t)found->st_size) ||
        name_find_beneath(volume_directory(volume), path, &name) <= 0)
        return false;
    AUTO_CLOSE int fd = name_open(&name, O_RDONLY | O_NONBLOCK);
    return fd >= 0 && is_swap(fd, found);
}

static bool have_same_destination(const struct held_name *own, const struct held_name *other)
{
    char first[PATH_MAX] = {0}, second[PATH_MAX] = {0};
    return readlinkat(own->directory, own->name, first, sizeof(first) - 1) > 0 &&
           readlinkat(other->directory, other->name, second, sizeof(second) - 1) > 0 && streq(first, second);
}

bool other_has_file(struct volume *own, struct volume *other, const char *other_path,
                    const struct stat *found, struct sole_file *file, struct stat *twin)
{
    AUTO(name_close) struct held_name here = {0};
    AUTO(name_close) struct held_name there = {0};
    file->kind = SOLE_UNREADABLE;
    if (name_find_beneath(volume_directory(own), file->path, &here) <= 0)
        return false;
    AUTO_CLOSE int own_file = S_ISREG(found->st_mode) ? name_open(&here, O_RDONLY | O_NONBLOCK) : -1;
    if (own_file >= 0 && is_swap(own_file, found))
        return true;
    file->kind = SOLE_NEW;
    if (!other || !volume_directory(other) ||
        name_find_beneath(volume_directory(other), other_path, &there) <= 0 || name_examine(&there, twin) < 0)
        return false;
    file->kind = SOLE_CHANGED;
    if ((twin->st_mode ^ found->st_mode) & S_IFMT)
        return false;
    if (!S_ISREG(found->st_mode))
        return S_ISLNK(found->st_mode) ? have_same_destination(&here, &there)
                                       : twin->st_rdev == found->st_rdev;
    AUTO_CLOSE int other_file =
        twin->st_size == found->st_size ? name_open(&there, O_RDONLY | O_NONBLOCK) : -1;
    return own_file >= 0 && other_file >= 0 &&
           have_same_bytes(own_file, other_file, (uint64_t)found->st_size);
}
