#include "bootshift/system/room.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "system/details.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define RESERVE_BYTES MIB
#define FULL_BYTES (16 * MIB) /* the program and the units take a few */

struct filesystem_room {
    uint64_t bytes, inodes, unit;
    char *control;      /* the file in which ext4 says how many blocks it keeps even from root; or NULL */
    uint64_t held_back; /* that number */
};

static void filesystem_room_free(struct filesystem_room *room)
{
    free(room->control);
}

static int measure(const struct boot_chain *chain, const char *path, struct filesystem_room *out)
{
    AUTO_FREE char *inside = NULL;
    struct volume *volume;
    struct statvfs usage;
    struct stat top;
    unsigned number;
    TRY(system_locate(chain, path, &number, &inside));
    if (!TRY(volumes_get(chain->details->volumes, number, &volume)) || !volume_directory(volume))
        return fail("cannot reach %s", path);
    if (statvfs(volume_directory(volume), &usage) < 0 || stat(volume_directory(volume), &top) < 0)
        return fail_errno("cannot measure the filesystem of %s", path);
    *out = (struct filesystem_room){.bytes = (uint64_t)usage.f_bfree * usage.f_frsize,
                                    .inodes = usage.f_files ? usage.f_ffree : UINT64_MAX,
                                    .unit = usage.f_frsize};
    AUTO_FREE char *link = xformat("/sys/dev/block/%u:%u", major(top.st_dev), minor(top.st_dev));
    AUTO_FREE char *device = realpath(link, NULL);
    if (device && kernel_read_number(&out->held_back, "/sys/fs/ext4/%s/reserved_clusters", path_name(device)))
        out->control = xformat("/sys/fs/ext4/%s/reserved_clusters", path_name(device));
    return 0;
}

/* The rest is for what ext4 keeps them for: finishing writes that it has already accepted. */
static uint64_t kept_of(uint64_t held_back)
{
    return held_back / 4;
}

static uint64_t usable_bytes(const struct filesystem_room *room, uint64_t blocks_held)
{
    return room->bytes - min_u64(room->bytes, blocks_held * room->unit);
}

int room_available(const struct boot_chain *chain, const char *path, uint64_t *bytes)
{
    AUTO(filesystem_room_free) struct filesystem_room room = {0};
    TRY(measure(chain, path, &room));
    *bytes = room.inodes < 4 * RESERVE_FILES ? 0 : usable_bytes(&room, kept_of(room.held_back));
    return 0;
}

static int set_held_back(const char *control, uint64_t blocks)
{
    AUTO_FREE char *number = xformat("%" PRIu64 "\n", blocks);
    return file_poke(control, number);
}

int room_make(const struct boot_chain *chain, struct loans *loans)
{
    const char *const places[COUNT_OF(loans->items)] = {RECORD_PATH, ROLE_PATH};
    for (size_t i = 0; chain->has_system && i < COUNT_OF(places); i++) {
        AUTO(filesystem_room_free) struct filesystem_room room = {0};
        if (system_closed_type(chain, places[i]))
            continue;
        TRY(measure(chain, places[i], &room));
        uint64_t usable = usable_bytes(&room, room.held_back);
        if (i == 0 && (usable < RESERVE_BYTES || room.inodes < RESERVE_FILES))
            TRY(room_reserve(chain, false));
        /* In a container /sys is read-only. A write that then finds no room says so. */
        if (usable >= FULL_BYTES || !room.control || (i && streq(room.control, loans->items[0].control)) ||
            set_held_back(room.control, kept_of(room.held_back)) < 0)
            continue;
        COPY_STRING(loans->items[i].control, room.control);
        loans->items[i].blocks = room.held_back;
    }
    return 0;
}

int room_give_back(struct loans *loans)
{
    for (size_t i = 0; i < COUNT_OF(loans->items); i++) {
        struct loan loan = loans->items[i];
        loans->items[i] = (struct loan){0};
        if (*loan.control)
            TRY(set_held_back(loan.control, loan.blocks));
    }
    return 0;
}

static int change(const struct boot_chain *chain, enum edit_kind kind, const char *path, struct edits *edits)
{
    TRY(system_edit(chain, kind, path, "", "", edits));
    return edits_apply(edits, chain->details->volumes);
}

static int allocate(const struct boot_chain *chain, const char *path)
{
    AUTO(edits_free) struct edits made = {0};
    AUTO_FREE char *inside = NULL;
    struct volume *volume;
    TRY(change(chain, EDIT_WRITE, path, &made));
    TRY(volumes_get(chain->details->volumes, made.items[0].partition, &volume));
    TRY(volume_resolve(volume, made.items[0].path, &inside));
    AUTO_FREE char *real = xformat("%s%s", volume_directory(volume), inside);
    AUTO_CLOSE int fd = open(real, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    /* Not zeros that are written: a filesystem that compresses would keep no room for them. */
    if (fd < 0 || (errno = posix_fallocate(fd, 0, RESERVE_BYTES / RESERVE_FILES)))
        return fail_errno("cannot keep room for the shutdown in %s", path);
    return close_written(&fd, path);
}

int room_reserve(const struct boot_chain *chain, bool is_wanted)
{
    AUTO(filesystem_room_free) struct filesystem_room room = {0};
    if (is_wanted)
        TRY(measure(chain, RECORD_PATH, &room));
    bool is_ample =
        usable_bytes(&room, room.held_back) > 4 * RESERVE_BYTES && room.inodes > 8 * RESERVE_FILES;
    for (unsigned i = 1; i <= RESERVE_FILES; i++) {
        AUTO_FREE char *path = xformat(RESERVE_PATH_FORMAT, i);
        AUTO(edits_free) struct edits removal = {0};
        bool is_there = system_has(chain, path);
        if (is_there && !is_wanted)
            TRY(change(chain, EDIT_REMOVE, path, &removal));
        if (!is_there && is_ample)
            TRY(allocate(chain, path));
    }
    return 0;
}
