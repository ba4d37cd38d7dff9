#include "disk/packed/stream.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/resources.h"
#include "bootshift/base/units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#define INPUT ((size_t)(256 * KIB))
#define LEAST_MEMORY (16 * MIB)
#define MOST_MEMORY (512 * MIB)
#define HEAD_BYTES 512
#define UNPACKED_LIMIT (4 * TIB)
#define HEAD_SIZE (40 * MIB) /* past the start of any usual first partition */

static const char *const endings[] = {[CODEC_GZIP] = ".gz", [CODEC_XZ] = ".xz", [CODEC_ZSTD] = ".zst"};

enum codec_format packed_format_of(const char *path)
{
    const char *ending = strrchr(path, '.');
    for (enum codec_format format = 0; ending && format < COUNT_OF(endings); format++)
        if (strcasecmp(ending, endings[format]) == 0)
            return format;
    return CODEC_NONE;
}

bool is_packed_name(const char *path)
{
    return packed_format_of(path) != CODEC_NONE;
}

int packed_file_open(const char *path, int fd, struct packed_file *out)
{
    struct stat found;
    *out =
        (struct packed_file){.path = xstrdup(path),
                             .fd = fd,
                             .format = packed_format_of(path),
                             .memory = min_u64(max_u64(memory_available() / 4, LEAST_MEMORY), MOST_MEMORY)};
    if (fd < 0)
        out->fd = TRY(path_open(path, O_RDONLY | O_NONBLOCK));
    if (fstat(out->fd, &found) < 0)
        return refuse_errno("cannot examine %s", path);
    if (!S_ISREG(found.st_mode))
        return refuse("%s is not a file", path);
    out->size = (uint64_t)found.st_size;
    posix_fadvise(out->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    return 0;
}

void packed_file_close(struct packed_file *file)
{
    if (file->path)
        close_descriptor(&file->fd);
    free_pointer(&file->path);
}

/* The ending that a file's first bytes call for, or NULL. */
static const char *ending_by_content(const uint8_t *head)
{
    uint64_t magic = get_le(head, 4);
    if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
        return endings[CODEC_ZSTD];
    if (memcmp(head, "\3757zXZ", 5) == 0)
        return endings[CODEC_XZ];
    if (memcmp(head, "\37\213\10", 3) == 0)
        return endings[CODEC_GZIP];
    return memcmp(head + 510, "\x55\xaa", 2) == 0 ? ".img" : NULL;
}

/* Some browsers unpack a download and keep its name. `ending` is the one that it was taken by. */
static int check_name(const char *path, const uint8_t *head, const char *ending)
{
    static const struct {
        const char *magic, *name, *command;
    } foreign[] = {{"BZh", "bzip2", "bunzip2"}, {"PK\3\4", "zip", "unzip"}, {"7z\274\257", "7-Zip", "7z x"}};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (memcmp(head, foreign[i].magic, strlen(foreign[i].magic)) == 0)
            return with_remedy(
                refuse("%s is a %s file, which bootshift cannot unpack", path, foreign[i].name),
                "Unpack it with '%s', and name the image that comes out.", foreign[i].command);
    const char *right = ending_by_content(head);
    if (!right || streq(right, ending))
        return 0;
    return with_remedy(refuse("%s is misnamed: its content is that of a %s file", path, right),
                       "Rename it so that it ends in %s.", right);
}

int packed_refuse_misnamed(const struct medium *medium)
{
    AUTO_FREE uint8_t *head = xalloc_aligned(HEAD_BYTES);
    if (!medium->is_image || is_packed_name(medium->path) || medium->size < HEAD_BYTES)
        return 0;
    TRY(medium_read(medium, head, HEAD_BYTES, 0));
    return check_name(medium->path, head, ".img");
}

int packed_explain(const struct packed_file *file, int status)
{
    uint8_t head[HEAD_BYTES] = {0};
    if (status != ERROR_FAULT && status != ERROR_REFUSED)
        return status;
    if (status == ERROR_FAULT && pread(file->fd, head, sizeof(head), 0) >= 0)
        TRY(check_name(file->path, head, endings[file->format]));
    error_prefix("cannot unpack %s", file->path);
    return status == ERROR_REFUSED
               ? status
               : with_remedy(ERROR_REFUSED, "The file is damaged or misnamed. Download or copy it again.");
}

int packed_check_size(uint64_t unpacked)
{
    return unpacked > UNPACKED_LIMIT ? refuse("it holds more than %s", format_size(UNPACKED_LIMIT).text) : 0;
}

int packed_open_stand_in(int fd, const char *path, struct medium *out)
{
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", fd);
    TRY(medium_open_node(link, out));
    free(out->path);
    out->path = xstrdup(path);
    return 0;
}

int stream_open(const struct packed_file *file, struct stream *out)
{
    *out = (struct stream){.file = file, .input = xalloc(INPUT)};
    out->buffers.in = out->input;
    return codec_open(file->format, CODEC_UNPACK, &out->codec);
}

static int refill(struct stream *stream)
{
    struct codec_buffers *buffers = &stream->buffers;
    const struct packed_file *file = stream->file;
    size_t size = (size_t)min_u64(INPUT, file->size - stream->read_until);
    TRY(read_exactly(file->fd, stream->input, size, stream->read_until, file->path));
    stream->read_until += size;
    buffers->in_position = 0;
    buffers->in_size = size;
    buffers->is_last = stream->read_until == file->size;
    return 0;
}

int stream_read(struct stream *stream, uint8_t *data, size_t size)
{
    struct codec_buffers *buffers = &stream->buffers;
    buffers->out = data;
    buffers->out_size = size;
    buffers->out_position = 0;
    while (!stream->has_ended && buffers->out_position < size) {
        TRY(interrupt_check());
        if (buffers->in_position == buffers->in_size && !buffers->is_last)
            TRY(refill(stream));
        int status = codec_step(stream->codec, buffers);
        stream->has_ended = TRY(status == ERROR_FAILED ? ERROR_FAULT : status);
    }
    return (int)buffers->out_position;
}

uint64_t stream_position(const struct stream *stream)
{
    return stream->read_until - (stream->buffers.in_size - stream->buffers.in_position);
}

int stream_restore(struct stream *stream, uint64_t position, const struct text *state)
{
    stream->buffers = (struct codec_buffers){.in = stream->input};
    stream->read_until = position;
    stream->has_ended = false;
    return codec_restore(stream->codec, state);
}

void stream_close(struct stream *stream)
{
    codec_close(&stream->codec);
    free_pointer(&stream->input);
}

XXH3_state_t *hash_start(void)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        abort();
    XXH3_64bits_reset(state);
    return state;
}

void hash_release(XXH3_state_t **state)
{
    XXH3_freeState(*state);
}

int packed_open_head(const char *path, struct medium *out)
{
    AUTO(packed_file_close) struct packed_file file = {0};
    AUTO(stream_close) struct stream stream = {0};
    AUTO_FREE uint8_t *data = xalloc(INPUT);
    AUTO_CLOSE int head = memfd_create("head", MFD_CLOEXEC);
    if (head < 0 || ftruncate(head, (off_t)TIB) < 0)
        return fail_errno("cannot make a file in memory");
    TRY(packed_file_open(path, -1, &file));
    TRY(stream_open(&file, &stream));
    for (uint64_t offset = 0; offset < HEAD_SIZE && !stream.has_ended; offset += INPUT) {
        int size = stream_read(&stream, data, INPUT);
        if (size == ERROR_FAULT)
            break; /* a damaged head shows as far as it goes */
        if (!is_all_zero(data, (size_t)TRY(size)))
            TRY(write_exactly(head, data, (size_t)size, offset, "memory"));
    }
    return packed_open_stand_in(head, path, out);
}
