/* Making a compressed image that any imager takes, and that bootshift can read any part of. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/resources.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"
#include "disk/packed/pieces.h"
#include "disk/packed/reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#define PIECE ((size_t)(2 * MIB))
#define FRAME_LIMIT 8

/* One zstd frame in the making. Each states its size, which imagers add up. */
struct frame {
    struct task task;
    ZSTD_CCtx *context;
    uint8_t *plain, *packed;
    size_t plain_size, packed_size;
};

struct writer {
    const struct medium *image;
    const char *path;
    int plain, fd;
    uint64_t taken, written;
    XXH3_state_t *plain_hash, *packed_hash;
    struct frame frames[FRAME_LIMIT];
    struct text seek_table;
};

static void writer_release(struct writer *writer)
{
    for (size_t i = 0; i < FRAME_LIMIT; i++) {
        task_release(&writer->frames[i].task);
        ZSTD_freeCCtx(writer->frames[i].context);
        free(writer->frames[i].plain);
        free(writer->frames[i].packed);
    }
    hash_release(&writer->plain_hash);
    hash_release(&writer->packed_hash);
    text_free(&writer->seek_table);
    close_descriptor(&writer->plain);
}

/* Returns the size of the image's next piece. */
static int take(struct writer *writer, uint8_t *data)
{
    size_t size = (size_t)min_u64(PIECE, writer->image->size - writer->taken);
    TRY(interrupt_check());
    TRY(read_exactly(writer->plain, data, size, writer->taken, writer->image->path));
    XXH3_64bits_update(writer->plain_hash, data, size);
    writer->taken += size;
    progress_advance(writer->taken, writer->image->size);
    return (int)size;
}

static int put(struct writer *writer, const void *data, size_t size)
{
    TRY(write_exactly(writer->fd, data, size, writer->written, writer->path));
    XXH3_64bits_update(writer->packed_hash, data, size);
    writer->written += size;
    return 0;
}

/* liblzma's threads make blocks and an index by themselves. gzip stays one member, whose end has the size. */
static int write_stream(struct writer *writer, enum codec_format format)
{
    AUTO(codec_close) struct codec *codec = NULL;
    AUTO_FREE uint8_t *in = xalloc(PIECE);
    AUTO_FREE uint8_t *out = xalloc(PIECE);
    struct codec_buffers buffers = {.in = in, .out = out, .out_size = PIECE};
    TRY(with_context(codec_open(format, CODEC_PACK, &codec), "%s", writer->path));
    for (bool has_ended = false; !has_ended;) {
        if (buffers.in_position == buffers.in_size && !buffers.is_last) {
            buffers.in_size = (size_t)TRY(take(writer, in));
            buffers.in_position = 0;
            buffers.is_last = writer->taken == writer->image->size;
        }
        has_ended = TRY(codec_step(codec, &buffers));
        if (has_ended || buffers.out_position == PIECE) {
            TRY(put(writer, out, buffers.out_position));
            buffers.out_position = 0;
        }
    }
    return 0;
}

static int pack_frame(void *context)
{
    struct frame *frame = context;
    if (!frame->context)
        frame->context = ZSTD_createCCtx();
    if (!frame->context || ZSTD_isError(ZSTD_CCtx_setParameter(frame->context, ZSTD_c_checksumFlag, 1)))
        return fail("there is not enough memory for the compression");
    frame->packed_size = ZSTD_compress2(frame->context, frame->packed, ZSTD_compressBound(PIECE),
                                        frame->plain, frame->plain_size);
    return ZSTD_isError(frame->packed_size) ? fail("zstd: %s", ZSTD_getErrorName(frame->packed_size)) : 0;
}

static void add_number(struct text *text, size_t width, uint64_t value)
{
    uint8_t bytes[sizeof(value)];
    put_le(bytes, width, value);
    text_add(text, bytes, width);
}

static int finish_frame(struct writer *writer, struct frame *frame)
{
    if (!frame->plain_size)
        return 0;
    TRY(task_finish(&frame->task));
    add_number(&writer->seek_table, 4, frame->packed_size);
    add_number(&writer->seek_table, 4, frame->plain_size);
    frame->plain_size = 0;
    return put(writer, frame->packed, frame->packed_size);
}

/* The table is a frame that decoders skip. */
static int put_seek_table(struct writer *writer, size_t frame_count)
{
    AUTO(text_free) struct text head = {0};
    add_number(&writer->seek_table, 4, frame_count);
    add_number(&writer->seek_table, 1, 0);
    add_number(&writer->seek_table, 4, ZSTD_SEEKABLE_MAGIC);
    add_number(&head, 4, ZSTD_SEEK_TABLE_MAGIC);
    add_number(&head, 4, writer->seek_table.size);
    TRY(put(writer, head.data, head.size));
    return put(writer, writer->seek_table.data, writer->seek_table.size);
}

static int write_frames(struct writer *writer)
{
    size_t ring = (size_t)min_u64(worker_count() + 1, FRAME_LIMIT), count = 0;
    for (; writer->taken < writer->image->size; count++) {
        struct frame *frame = &writer->frames[count % ring];
        TRY(finish_frame(writer, frame));
        if (!frame->plain) {
            frame->plain = xalloc(PIECE);
            frame->packed = xalloc(ZSTD_compressBound(PIECE));
        }
        frame->plain_size = (size_t)TRY(take(writer, frame->plain));
        task_start(&frame->task, pack_frame, frame);
    }
    for (size_t i = 0; i < ring; i++)
        TRY(finish_frame(writer, &writer->frames[(count + i) % ring]));
    return put_seek_table(writer, count);
}

int packed_write(const struct medium *image, int fd, const char *path)
{
    AUTO(writer_release)
    struct writer writer = {.image = image,
                            .path = path,
                            .plain = medium_reopen(image, O_RDONLY),
                            .fd = fd,
                            .plain_hash = hash_start(),
                            .packed_hash = hash_start()};
    AUTO(hash_release) XXH3_state_t *read_back = hash_start();
    enum codec_format format = packed_format_of(path);
    TRY(writer.plain);
    posix_fadvise(writer.plain, 0, 0, POSIX_FADV_SEQUENTIAL);
    progress_step("Compressing the image");
    TRY(format == CODEC_ZSTD ? write_frames(&writer) : write_stream(&writer, format));
    if (fsync(fd) < 0)
        return fail_errno("cannot flush %s", path);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    progress_step("Reading the compressed image back");
    int status = packed_read_back(path, fd, read_back);
    TRY(interrupt_check());
    if (status < 0 || XXH3_64bits_digest(read_back) != XXH3_64bits_digest(writer.plain_hash))
        return fault("%s does not read back as it was written", path);
    packed_mark_sound(fd, XXH3_64bits_digest(writer.packed_hash));
    return 0;
}
