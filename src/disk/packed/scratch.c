/* The plain copy of a compressed image that cannot be read where it lies. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/packed.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CHUNK ((size_t)MIB)
#define HOLE ((size_t)(64 * KIB))
#define RESERVE (256 * MIB) /* of the scratch filesystem, for the programs that are running on it */
#define ADVICE "TMPDIR chooses where it is unpacked."

struct original {
    const char *path;
    uint64_t size;
    int (*read)(void *context, void *data, size_t size, uint64_t offset);
    void *context;
};

const char *scratch_copy_directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

/* Returns its descriptor. */
static int open_directory(uint64_t *room)
{
    AUTO_CLOSE int held = TRY(with_remedy(path_open(scratch_copy_directory(), O_PATH | O_DIRECTORY), ADVICE));
    struct statvfs host;
    if (fstatvfs(held, &host) < 0)
        return with_remedy(refuse_errno("cannot measure %s", scratch_copy_directory()), ADVICE);
    *room = (uint64_t)host.f_bavail * host.f_frsize;
    *room -= min_u64(RESERVE, *room / 10);
    return take_descriptor(&held);
}

static int check_fit(const char *path, uint64_t data, uint64_t room)
{
    if (data <= room)
        return 0;
    return with_remedy(refuse("%s has no room to unpack %s: that takes %s, and %s can be spared",
                              scratch_copy_directory(), path, format_size(data).text, format_size(room).text),
                       ADVICE);
}

int scratch_copy_check_room(const char *path, uint64_t data)
{
    uint64_t room = 0;
    AUTO_CLOSE int held = open_directory(&room);
    return held < 0 ? held : check_fit(path, data, room);
}

/* Out of room, it only counts, so that the refusal can say how much is needed. */
static int fill(const struct original *original, int scratch, uint64_t room, uint64_t *data_size)
{
    AUTO_FREE uint8_t *data = xalloc_aligned(CHUNK);
    for (uint64_t offset = 0; offset < original->size; offset += CHUNK) {
        size_t size = (size_t)min_u64(CHUNK, original->size - offset);
        TRY(interrupt_check());
        TRY(original->read(original->context, data, size, offset));
        for (size_t at = 0; at < size; at += HOLE) {
            size_t length = (size_t)min_u64(HOLE, size - at);
            if (is_all_zero(data + at, length))
                continue;
            *data_size += length;
            if (*data_size <= room)
                TRY(write_exactly(scratch, data + at, length, offset + at, "the scratch copy"));
        }
        progress_advance(offset + size, original->size);
    }
    return check_fit(original->path, *data_size, room);
}

static int unpack(const struct original *original, struct medium *out)
{
    const char *directory = scratch_copy_directory();
    uint64_t room = 0, data_size = 0;
    AUTO_CLOSE int held = TRY(open_directory(&room));
    AUTO_FREE char *name = xformat("/proc/self/fd/%d/bootshift-XXXXXX", held);
    AUTO_CLOSE int scratch = mkostemp(name, O_CLOEXEC);
    if (scratch < 0 || unlink(name) < 0)
        return with_remedy(refuse_errno("cannot unpack %s in %s", original->path, directory), ADVICE);
    progress_step("Unpacking %s in %s", original->path, directory);
    TRY(fill(original, scratch, room, &data_size));
    if (ftruncate(scratch, (off_t)original->size) < 0 || fsync(scratch) < 0)
        return with_remedy(refuse_errno("cannot unpack %s in %s", original->path, directory), ADVICE);
    TRY(packed_open_stand_in(scratch, original->path, out));
    out->is_scratch_copy = true;
    out->scratch_size = data_size;
    return 0;
}

int scratch_copy_of_reader(struct packed_reader *reader, const char *path, struct medium *out)
{
    struct packed_facts facts = packed_reader_facts(reader);
    return unpack(&(struct original){path, facts.size, packed_reader_read, reader}, out);
}

static int read_medium(void *medium, void *data, size_t size, uint64_t offset)
{
    return medium_read(medium, data, size, offset);
}

int scratch_copy_replace(struct medium *image)
{
    struct medium copy = MEDIUM_CLOSED;
    TRY(unpack(&(struct original){image->path, image->size, read_medium, image}, &copy));
    medium_close(image);
    *image = copy;
    return 0;
}
