#include "bootshift/disk/packed.h"

#include "bootshift/base/codec.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#define CHUNK ((size_t)MIB)
#define HOLE ((size_t)(64 * KIB))
#define HEAD_SIZE (40 * MIB) /* past the start of any usual first partition */
#define UNPACKED_LIMIT (4 * TIB)
#define RESERVE (256 * MIB) /* of the scratch filesystem, for the programs that are running on it */

/* A file through a codec. Output comes in whole chunks, but for the last. */
struct passage {
    const char *path;
    bool compresses;
    int fd;
    uint64_t size;
    int (*take)(struct passage *passage, const uint8_t *data, size_t size); /* may be NULL */
    int out_fd;
    uint64_t out_size, out_data, room;
    uint64_t plain_hash;
    bool wants_head_only;
};

static enum codec_format format_of(const char *path)
{
    static const char *const endings[] = {[CODEC_GZIP] = ".gz", [CODEC_XZ] = ".xz", [CODEC_ZSTD] = ".zst"};
    const char *ending = strrchr(path, '.');
    for (enum codec_format format = 0; ending && format < COUNT_OF(endings); format++)
        if (strcasecmp(ending, endings[format]) == 0)
            return format;
    return CODEC_NONE;
}

bool is_packed_name(const char *path)
{
    return format_of(path) != CODEC_NONE;
}

static int unfit(const struct passage *passage, int status)
{
    if (status >= 0 || passage->compresses)
        return status;
    error_prefix("cannot unpack %s", passage->path);
    return with_remedy(ERROR_REFUSED, "The file is damaged or misnamed. Download or copy it again.");
}

static int hand_over(struct passage *passage, struct codec_buffers *buffers)
{
    if (!passage->compresses && buffers->out_position)
        passage->plain_hash = XXH64(buffers->out, buffers->out_position, passage->plain_hash);
    if (passage->take)
        TRY(passage->take(passage, buffers->out, buffers->out_position));
    passage->out_size += buffers->out_position;
    buffers->out_position = 0;
    return passage->out_size > UNPACKED_LIMIT
               ? refuse("%s holds more than %s", passage->path, format_size(UNPACKED_LIMIT).text)
               : 0;
}

static int pass(struct passage *passage)
{
    AUTO(codec_close) struct codec *codec = NULL;
    AUTO_FREE uint8_t *in = xalloc(CHUNK);
    AUTO_FREE uint8_t *out = xalloc(CHUNK);
    struct codec_buffers buffers = {.in = in, .out = out, .out_size = CHUNK};
    TRY(with_context(
        codec_open(format_of(passage->path), passage->compresses ? CODEC_PACK : CODEC_UNPACK, &codec), "%s",
        passage->path));
    for (uint64_t offset = 0;;) {
        TRY(interrupt_check());
        if (buffers.in_position == buffers.in_size && !buffers.is_last) {
            buffers.in_position = 0;
            buffers.in_size = (size_t)min_u64(CHUNK, passage->size - offset);
            TRY(read_exactly(passage->fd, in, buffers.in_size, offset, passage->path));
            if (passage->compresses)
                passage->plain_hash = XXH64(in, buffers.in_size, passage->plain_hash);
            offset += buffers.in_size;
            buffers.is_last = offset == passage->size;
            progress_advance(offset, passage->size);
        }
        if (TRY(unfit(passage, codec_step(codec, &buffers))))
            return hand_over(passage, &buffers);
        if (buffers.out_position == CHUNK)
            TRY(hand_over(passage, &buffers));
        if (passage->wants_head_only && passage->out_size >= HEAD_SIZE)
            return 0;
    }
}

/* Out of room, it only counts, so that the refusal can say how much is needed. */
static int write_sparsely(struct passage *passage, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at < size; at += HOLE) {
        size_t length = (size_t)min_u64(HOLE, size - at);
        if (is_all_zero(data + at, length))
            continue;
        passage->out_data += length;
        if (passage->out_data <= passage->room)
            TRY(write_exactly(passage->out_fd, data + at, length, passage->out_size + at,
                              "the scratch copy"));
    }
    return 0;
}

static int write_plainly(struct passage *passage, const uint8_t *data, size_t size)
{
    return write_exactly(passage->out_fd, data, size, passage->out_size, passage->path);
}

static int unpack(const char *path, const char *directory, int scratch, bool only_head)
{
    AUTO_CLOSE int fd = TRY(path_open(path, O_RDONLY | O_NONBLOCK));
    struct stat found;
    struct statvfs host;
    if (fstat(fd, &found) < 0)
        return refuse_errno("cannot examine %s", path);
    if (!S_ISREG(found.st_mode))
        return refuse("%s is not a file", path);
    if (fstatvfs(scratch, &host) < 0)
        return refuse_errno("cannot measure %s", directory);
    uint64_t room = (uint64_t)host.f_bavail * host.f_frsize;
    struct passage passage = {.path = path,
                              .fd = fd,
                              .size = (uint64_t)found.st_size,
                              .take = write_sparsely,
                              .out_fd = scratch,
                              .room = room - min_u64(RESERVE, room / 10),
                              .wants_head_only = only_head};
    if (!only_head)
        progress_step("Unpacking %s in %s", path, directory);
    int status = pass(&passage);
    /* A damaged head shows as far as it goes. */
    TRY(only_head && status == ERROR_REFUSED ? interrupt_check() : status);
    if (passage.out_data > passage.room)
        return refuse("%s has no room to unpack %s: that takes %s, and %s can be spared", directory, path,
                      format_size(passage.out_data).text, format_size(passage.room).text);
    if (ftruncate(scratch, (off_t)(only_head ? TIB : passage.out_size)) < 0 || fsync(scratch) < 0)
        return refuse_errno("cannot unpack %s in %s", path, directory);
    return 0;
}

static int open_unpacked(const char *path, bool only_head, struct medium *out)
{
    static const char advice[] = "TMPDIR chooses where it is unpacked.";
    const char *chosen = getenv("TMPDIR"), *directory = chosen && *chosen ? chosen : "/var/tmp";
    AUTO_CLOSE int held = TRY(with_remedy(path_open(directory, O_PATH | O_DIRECTORY), "%s", advice));
    AUTO_FREE char *name = xformat("/proc/self/fd/%d/bootshift-XXXXXX", held);
    AUTO_CLOSE int scratch = mkostemp(name, O_CLOEXEC);
    int status = scratch < 0 || unlink(name) < 0 ? refuse_errno("cannot unpack %s in %s", path, directory)
                                                 : unpack(path, directory, scratch, only_head);
    if (status < 0)
        return *error_last()->remedy ? status : with_remedy(status, "%s", advice);
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", scratch);
    TRY(medium_open_node(link, out));
    free(out->path);
    out->path = xstrdup(path);
    return 0;
}

int packed_open(const char *path, struct medium *out)
{
    return open_unpacked(path, false, out);
}

int packed_open_head(const char *path, struct medium *out)
{
    return open_unpacked(path, true, out);
}

int packed_write(const struct medium *image, int fd, const char *path)
{
    AUTO_CLOSE int plain = TRY(medium_reopen(image, O_RDONLY));
    posix_fadvise(plain, 0, 0, POSIX_FADV_SEQUENTIAL);
    struct passage packing = {.path = path,
                              .compresses = true,
                              .fd = plain,
                              .size = image->size,
                              .take = write_plainly,
                              .out_fd = fd};
    progress_step("Compressing the image");
    TRY(pass(&packing));
    if (fsync(fd) < 0)
        return fail_errno("cannot flush %s", path);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    struct passage check = {.path = path, .fd = fd, .size = packing.out_size};
    progress_step("Reading the compressed image back");
    int status = pass(&check);
    TRY(interrupt_check());
    return status < 0 || check.plain_hash != packing.plain_hash
               ? fault("%s does not read back as it was written", path)
               : 0;
}
