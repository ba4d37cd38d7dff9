#include "bootshift/disk/medium.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/major.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xxhash.h>

#define PAGE 4096

static char *kernel_name(dev_t device, const char *relative)
{
    AUTO_FREE char *link = xformat("/sys/dev/block/%u:%u/%s", major(device), minor(device), relative);
    AUTO_FREE char *real = realpath(link, NULL);
    return xstrdup(real ? path_name(real) : "");
}

static int describe_device(struct medium *medium, dev_t device)
{
    int sector_size;
    if (ioctl(medium->fd, BLKGETSIZE64, &medium->size) < 0 || ioctl(medium->fd, BLKSSZGET, &sector_size) < 0)
        return refuse_errno("cannot get the size of %s", medium->path);
    medium->sector_size = (uint32_t)sector_size;
    medium->is_loop = major(device) == LOOP_MAJOR;
    medium->place = place_of_device(device);
    AUTO_FREE char *name = kernel_name(device, "");
    if (!*name || !drive_describe(name, &medium->drive))
        COPY_STRING(medium->drive.name, name);
    return 0;
}

/* An image says nothing of its sectors, except by where its GPT starts. */
static void inspect_first_bytes(struct medium *medium)
{
    char first[2 * PAGE] = {0};
    if (medium_read(medium, first, (size_t)min_u64(sizeof(first), medium->size), 0) < 0)
        return; /* whoever needs those bytes will say so */
    medium->first_bytes_hash = XXH64(first, sizeof(first), 0);
    if (medium->is_image && memcmp(first + PAGE, "EFI PART", 8) == 0 &&
        memcmp(first + 512, "EFI PART", 8) != 0)
        medium->sector_size = PAGE;
}

static char *descriptor_path(int fd)
{
    return xformat("/proc/self/fd/%d", fd);
}

/* Opens for reading the very file that `held` refers to, whatever its name has come to mean. */
static int open_held(struct medium *medium, int held)
{
    AUTO_FREE char *link = descriptor_path(held);
    struct stat found;
    if (fstat(held, &found) < 0)
        return refuse_errno("cannot examine %s", medium->path);
    if (!S_ISBLK(found.st_mode) && !S_ISREG(found.st_mode))
        return refuse("%s is neither a disk nor an image file", medium->path);
    medium->is_image = S_ISREG(found.st_mode);
    medium->direct = true;
    medium->fd = open(link, O_RDONLY | O_CLOEXEC | O_DIRECT);
    if (medium->fd < 0 && errno == EINVAL && medium->is_image) {
        medium->direct = false;
        medium->fd = open(link, O_RDONLY | O_CLOEXEC);
    }
    if (medium->fd < 0)
        return with_remedy(refuse_errno("cannot open %s", medium->path), "%s",
                           errno == EACCES ? "Run the same command with sudo." : "");
    if (medium->is_image) {
        medium->size = (uint64_t)found.st_size;
        medium->place = (struct place){found.st_dev, found.st_ino, 0};
    } else {
        name_close(&medium->entry);
        TRY(describe_device(medium, found.st_rdev));
    }
    inspect_first_bytes(medium);
    medium->drive.size = medium->size;
    medium->drive.sector_size = medium->sector_size;
    return 0;
}

int medium_open_node(const char *node, struct medium *out)
{
    AUTO(medium_close) struct medium medium = {.path = xstrdup(node), .fd = -1, .sector_size = 512};
    int found = name_find(node, &medium.entry);
    if (found < 0)
        return ERROR_REFUSED;
    AUTO_CLOSE int held = found ? name_open(&medium.entry, O_PATH) : -1;
    if (held < 0)
        return with_remedy(refuse_errno("cannot open %s", node), "'bootshift status' lists the drives.");
    TRY(open_held(&medium, held));
    *out = medium;
    medium = MEDIUM_CLOSED;
    return 0;
}

static char *expand_name(const char *name)
{
    AUTO_FREE char *node = xformat("/dev/%s", name);
    struct stat found;
    bool is_bare_device =
        !strchr(name, '/') && access(name, F_OK) < 0 && stat(node, &found) == 0 && S_ISBLK(found.st_mode);
    const char *path = is_bare_device ? node : name;
    AUTO(name_close) struct held_name entry = {0};
    AUTO_CLOSE int held = name_find(path, &entry) > 0 ? name_open(&entry, O_PATH) : -1;
    AUTO_FREE char *link = descriptor_path(held);
    char *real =
        held >= 0 && fstat(held, &found) == 0 && S_ISBLK(found.st_mode) ? realpath(link, NULL) : NULL;
    return real ? real : xstrdup(path);
}

unsigned medium_disk_of(const char *name, char **disk)
{
    AUTO_FREE char *path = expand_name(name);
    struct stat found;
    uint64_t number;
    if (stat(path, &found) < 0 || !S_ISBLK(found.st_mode) ||
        !kernel_read_number(&number, "/sys/dev/block/%u:%u/partition", major(found.st_rdev),
                            minor(found.st_rdev)))
        return 0;
    AUTO_FREE char *whole = kernel_name(found.st_rdev, "..");
    *disk = xformat("/dev/%s", whole);
    return (unsigned)number;
}

int medium_open(const char *name, struct medium *out)
{
    AUTO_FREE char *path = expand_name(name);
    AUTO_FREE char *disk = NULL;
    if (medium_disk_of(path, &disk))
        return with_remedy(refuse("%s is a partition, not a whole disk", path), "Its disk is %s.", disk);
    return medium_open_node(path, out);
}

int medium_open_root(struct medium *out)
{
    struct mounted_from root;
    if (!TRY(drive_of_mount("/", &root)))
        return refuse("cannot tell which disk holds /");
    AUTO_FREE char *node = xformat("/dev/%s", root.disk);
    return medium_open(node, out);
}

/* A mistyped or unplugged "sdb" must not quietly become a file. */
static bool looks_like_device(const char *name)
{
    static const char *const prefixes[] = {"nvme", "mmcblk", "loop"};
    AUTO_FREE char *parent = path_parent(name);
    AUTO_FREE char *real_parent = realpath(parent, NULL);
    const char *where = real_parent ? real_parent : parent;
    if (streq(where, "/dev") || (starts_with(where, "/dev/") && !starts_with(where, "/dev/shm")))
        return true;
    if (strpbrk(name, "/."))
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return (starts_with(name, "sd") || starts_with(name, "vd")) && strlen(name) <= 4;
}

int medium_open_or_plan(const char *name, uint64_t size, uint32_t sector_size, struct medium *out)
{
    struct stat found;
    if (lstat(name, &found) == 0 || errno != ENOENT || !*name || looks_like_device(name))
        return medium_open(name, out);
    AUTO(name_close) struct held_name entry = {0};
    if (!TRY(name_find(name, &entry)) || faccessat(entry.directory, ".", W_OK | X_OK, 0) < 0)
        return refuse_errno("cannot create %s", name);
    if (ends_with(name, ".zip") || ends_with(name, ".bz2") || ends_with(name, ".7z"))
        return with_remedy(refuse("%s would not be what its name says", name),
                           "For a compressed image, end the name in .gz, .xz or .zst.");
    *out = medium_plan(&entry, size, sector_size);
    return 0;
}

struct medium medium_plan(struct held_name *entry, uint64_t size, uint32_t sector_size)
{
    struct medium medium = {.path = xstrdup(entry->path),
                            .fd = -1,
                            .entry = *entry,
                            .is_image = true,
                            .size = size,
                            .sector_size = sector_size,
                            .drive = {.size = size, .sector_size = sector_size}};
    *entry = (struct held_name){0};
    return medium;
}

int medium_create(struct medium *medium)
{
    AUTO_CLOSE int fd = name_open(&medium->entry, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return refuse_errno("cannot create %s", medium->path);
    if (ftruncate(fd, (off_t)medium->size) < 0) {
        int status = refuse_errno("cannot make %s %s large", medium->path, format_size(medium->size).text);
        unlinkat(medium->entry.directory, medium->entry.name, 0);
        return status;
    }
    TRY(open_held(medium, fd));
    return close_written(&fd, medium->path);
}

static void (*layer_dropper)(const struct medium *medium);

void medium_set_layer_dropper(void (*drop)(const struct medium *medium))
{
    layer_dropper = drop;
}

void medium_drop_layers(const struct medium *medium)
{
    if (layer_dropper && medium->fd >= 0)
        layer_dropper(medium);
}

void medium_close(struct medium *medium)
{
    medium_drop_layers(medium);
    free(medium->path);
    name_close(&medium->entry);
    close_descriptor(&medium->fd);
    if (medium->server.pid)
        helper_release(&medium->server);
    *medium = MEDIUM_CLOSED;
}

static uint64_t io_unit(const struct medium *medium)
{
    return !medium->direct ? 1 : medium->is_image ? PAGE : medium->sector_size;
}

static bool is_aligned(const struct medium *medium, const void *data, size_t size, uint64_t offset)
{
    return ((uintptr_t)data | size | offset) % io_unit(medium) == 0;
}

static int check_bounds(const struct medium *medium, size_t size, uint64_t offset)
{
    if (offset > medium->size || size > medium->size - offset)
        return fail("byte %" PRIu64 " is past the end of %s", offset + size, medium->path);
    return 0;
}

int medium_read(const struct medium *medium, void *data, size_t size, uint64_t offset)
{
    TRY(check_bounds(medium, size, offset));
    if (is_aligned(medium, data, size, offset))
        return read_exactly(medium->fd, data, size, offset, medium->path);
    uint64_t start = round_down(offset, io_unit(medium)), end = round_up(offset + size, io_unit(medium));
    AUTO_FREE char *bounce = xalloc_aligned((size_t)(end - start));
    /* Short only where an image ends inside the last page. */
    ssize_t got = pread(medium->fd, bounce, (size_t)(end - start), (off_t)start);
    if (got >= 0 && start + (uint64_t)got < offset + size)
        errno = EIO;
    if (got < 0 || start + (uint64_t)got < offset + size)
        return fail_errno("cannot read %s at byte %" PRIu64, medium->path, offset);
    memcpy(data, bounce + (offset - start), size);
    return 0;
}

bool fence_covers(const struct fence *fence, uint64_t start, uint64_t size)
{
    uint64_t reached = start;
    for (size_t round = 0; round < fence->count; round++)
        FOR_EACH (range, fence)
            if (range->start <= reached && reached < range->end)
                reached = range->end;
    return !fence->is_up || reached - start >= size;
}

int medium_check_fence(const struct medium *medium, uint64_t start, uint64_t size)
{
    if (!fence_covers(&medium->fence, start, size))
        return fail("a write at byte %" PRIu64 " of %s was stopped: that part of the drive is kept", start,
                    medium->path);
    return 0;
}

int medium_punch_hole(const struct medium *medium, uint64_t start, uint64_t size)
{
    TRY(medium_check_fence(medium, start, size));
    if (fallocate(medium->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)size) < 0)
        return fail_errno("cannot discard %s", medium->path);
    return 0;
}

int medium_write(const struct medium *medium, const void *data, size_t size, uint64_t offset)
{
    TRY(check_bounds(medium, size, offset));
    TRY(medium_check_fence(medium, offset, size));
    writing_begins();
    if (is_aligned(medium, data, size, offset))
        return write_exactly(medium->fd, data, size, offset, medium->path);
    uint64_t start = round_down(offset, io_unit(medium)), end = round_up(offset + size, io_unit(medium));
    if (end > medium->size && medium->writable) {
        /* A whole page would lengthen the image. */
        AUTO_CLOSE int fd = TRY(medium_reopen(medium, O_RDWR));
        TRY(write_exactly(fd, data, size, offset, medium->path));
        return close_written(&fd, medium->path);
    }
    AUTO_FREE char *bounce = xalloc_aligned((size_t)(end - start));
    if (start != offset || end != offset + size)
        TRY(medium_read(medium, bounce, (size_t)(end - start), start));
    memcpy(bounce + (offset - start), data, size);
    return write_exactly(medium->fd, bounce, (size_t)(end - start), start, medium->path);
}

int medium_flush(const struct medium *medium)
{
    if (fdatasync(medium->fd) < 0)
        return fail_errno("cannot flush %s", medium->path);
    if (!medium->direct)
        posix_fadvise(medium->fd, 0, 0, POSIX_FADV_DONTNEED);
    if (medium->cached_fd)
        posix_fadvise(medium->cached_fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

int medium_write_checked(const struct medium *medium, const void *data, size_t size, uint64_t offset)
{
    AUTO_FREE char *found = xalloc_aligned(size);
    TRY(medium_write(medium, data, size, offset));
    TRY(medium_flush(medium));
    TRY(medium_read(medium, found, size, offset));
    if (memcmp(found, data, size) != 0)
        return fault("%s does not hold what was written at byte %" PRIu64, medium->path, offset);
    return 0;
}

int medium_reopen(const struct medium *medium, int flags)
{
    AUTO_FREE char *link = descriptor_path(medium->fd);
    int fd = open(link, flags | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open %s", medium->path);
    if (!medium->is_image)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    return fd;
}
