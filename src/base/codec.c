#include "bootshift/base/codec.h"

#include "bootshift/base/arena.h"
#include "bootshift/base/error.h"
#include "bootshift/base/resources.h"
#include "bootshift/base/units.h"

#include <bzlib.h>
#include <lzma.h>
#define ZSTD_STATIC_LINKING_ONLY /* for an allocator of our own */
#include <zstd.h>
#include <zstd_errors.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (15 + 16)
#define XZ_PRESET 1                                 /* a board takes hours over the default */
#define UNPACKING_MEMORY_LIMIT (2 * GIB + 16 * MIB) /* for the largest window of zstd */
#define XZ_BOOT_MEMORY_LIMIT (256 * MIB)

struct codec {
    enum codec_format format;
    bool compresses, takes_one;
    bool is_between_streams;
    z_stream gzip;
    lzma_stream xz;
    bz_stream bzip2;
    ZSTD_DCtx *zstd;
    struct arena *arena; /* of CODEC_UNPACK: it holds this struct, and all that the library allocates */
    lzma_allocator xz_allocator;
};

static void *take_for_zlib(void *arena, uInt count, uInt size)
{
    return arena_take(arena, (size_t)count * size);
}

static void *take_for_xz(void *arena, size_t count, size_t size)
{
    return arena_take(arena, count * size);
}

static void *take_for_zstd(void *arena, size_t size)
{
    return arena_take(arena, size);
}

static void give_back(void *arena, void *memory)
{
    arena_give_back(arena, memory);
}

static bool start_packing(struct codec *codec)
{
    const lzma_mt xz = {.threads = worker_count(), .preset = XZ_PRESET, .check = LZMA_CHECK_CRC64};
    if (codec->format == CODEC_GZIP)
        return deflateInit2(&codec->gzip, 3, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) == Z_OK;
    return lzma_stream_encoder_mt(&codec->xz, &xz) == LZMA_OK;
}

static bool start_unpacking_one(struct codec *codec)
{
    if (codec->format == CODEC_GZIP)
        return inflateInit2(&codec->gzip, GZIP_WINDOW) == Z_OK;
    if (codec->format == CODEC_BZIP2)
        return BZ2_bzDecompressInit(&codec->bzip2, 0, 0) == BZ_OK;
    if (codec->format == CODEC_XZ)
        return lzma_auto_decoder(&codec->xz, XZ_BOOT_MEMORY_LIMIT, 0) == LZMA_OK;
    codec->zstd = ZSTD_createDCtx();
    return codec->zstd;
}

/* The arena's size is the one limit on memory. */
static bool start_unpacking(struct codec *codec)
{
    if (codec->format == CODEC_GZIP) {
        codec->gzip = (z_stream){.zalloc = take_for_zlib, .zfree = give_back, .opaque = codec->arena};
        return inflateInit2(&codec->gzip, GZIP_WINDOW) == Z_OK;
    }
    if (codec->format == CODEC_XZ) {
        codec->xz_allocator = (lzma_allocator){take_for_xz, give_back, codec->arena};
        codec->xz.allocator = &codec->xz_allocator;
        return lzma_stream_decoder(&codec->xz, UINT64_MAX, LZMA_CONCATENATED) == LZMA_OK;
    }
    codec->zstd = ZSTD_createDCtx_advanced((ZSTD_customMem){take_for_zstd, give_back, codec->arena});
    return codec->zstd &&
           !ZSTD_isError(ZSTD_DCtx_setParameter(codec->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOWLOG_MAX));
}

int codec_open(enum codec_format format, enum codec_job job, struct codec **out)
{
    static bool (*const starts[])(struct codec *) = {[CODEC_PACK] = start_packing,
                                                     [CODEC_UNPACK] = start_unpacking,
                                                     [CODEC_UNPACK_ONE] = start_unpacking_one};
    struct arena *arena = NULL;
    if (job == CODEC_UNPACK)
        TRY(arena_open(min_u64(memory_available() / 4 * 3, UNPACKING_MEMORY_LIMIT), &arena));
    *out = arena ? arena_take(arena, sizeof(**out)) : xalloc(sizeof(**out));
    **out = (struct codec){.format = format,
                           .compresses = job == CODEC_PACK,
                           .takes_one = job == CODEC_UNPACK_ONE,
                           .arena = arena};
    return starts[job](*out) ? 0 : fail("there is not enough memory for its compression");
}

uint64_t codec_memory(const struct codec *codec)
{
    return codec->arena->used;
}

int codec_save(const struct codec *codec, struct text *out)
{
    return arena_save(codec->arena, out);
}

int codec_restore(struct codec *codec, const struct text *saved)
{
    return arena_restore(codec->arena, saved);
}

static int lack_memory(const struct codec *codec)
{
    if (!codec->arena)
        return fail("it needs too much memory");
    const struct arena *arena = codec->arena;
    return with_remedy(arena->lacked ? refuse("that needs %s of memory, and %s can be spared",
                                              format_size(arena->lacked).text, format_size(arena->size).text)
                                     : refuse("that needs more memory than this machine can address"),
                       "Unpack it on a computer with more memory, and name the plain image.");
}

/* Each of these returns 1 at the end of a stream. */

static int step_gzip(struct codec *codec, struct codec_buffers *buffers)
{
    z_stream *stream = &codec->gzip;
    /* Tapes and some downloaders pad a file with zeros. */
    while (codec->is_between_streams && buffers->in_position < buffers->in_size &&
           buffers->in[buffers->in_position] == 0)
        buffers->in_position++;
    if (codec->is_between_streams && buffers->in_position == buffers->in_size)
        return 1;
    stream->next_in = buffers->in + buffers->in_position;
    stream->avail_in = (uInt)(buffers->in_size - buffers->in_position);
    stream->next_out = buffers->out + buffers->out_position;
    stream->avail_out = (uInt)(buffers->out_size - buffers->out_position);
    if (codec->is_between_streams && inflateReset(stream) != Z_OK)
        return fail("zlib cannot go on");
    int result = codec->compresses ? deflate(stream, buffers->is_last ? Z_FINISH : Z_NO_FLUSH)
                                   : inflate(stream, Z_NO_FLUSH);
    buffers->in_position = buffers->in_size - stream->avail_in;
    buffers->out_position = buffers->out_size - stream->avail_out;
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return fail("%s", stream->msg ? stream->msg : zError(result));
    codec->is_between_streams = result == Z_STREAM_END;
    return codec->is_between_streams;
}

static int step_xz(struct codec *codec, struct codec_buffers *buffers)
{
    lzma_stream *stream = &codec->xz;
    stream->next_in = buffers->in + buffers->in_position;
    stream->avail_in = buffers->in_size - buffers->in_position;
    stream->next_out = buffers->out + buffers->out_position;
    stream->avail_out = buffers->out_size - buffers->out_position;
    lzma_ret result = lzma_code(stream, buffers->is_last ? LZMA_FINISH : LZMA_RUN);
    buffers->in_position = buffers->in_size - stream->avail_in;
    buffers->out_position = buffers->out_size - stream->avail_out;
    if (result == LZMA_OK || result == LZMA_BUF_ERROR || result == LZMA_STREAM_END)
        return result == LZMA_STREAM_END;
    if (result == LZMA_MEM_ERROR || result == LZMA_MEMLIMIT_ERROR)
        return lack_memory(codec);
    return fail("%s", result == LZMA_FORMAT_ERROR ? "it is not an xz file" : "its data is corrupt");
}

static int step_zstd(struct codec *codec, struct codec_buffers *buffers)
{
    ZSTD_inBuffer in = {buffers->in, buffers->in_size, buffers->in_position};
    ZSTD_outBuffer out = {buffers->out, buffers->out_size, buffers->out_position};
    size_t left = ZSTD_decompressStream(codec->zstd, &out, &in);
    buffers->in_position = in.pos;
    buffers->out_position = out.pos;
    if (ZSTD_getErrorCode(left) == ZSTD_error_memory_allocation ||
        ZSTD_getErrorCode(left) == ZSTD_error_frameParameter_windowTooLarge)
        return lack_memory(codec);
    return ZSTD_isError(left) ? fail("%s", ZSTD_getErrorName(left)) : left == 0;
}

static int step_bzip2(struct codec *codec, struct codec_buffers *buffers)
{
    bz_stream *stream = &codec->bzip2;
    stream->next_in = (char *)buffers->in + buffers->in_position;
    stream->avail_in = (unsigned)(buffers->in_size - buffers->in_position);
    stream->next_out = (char *)buffers->out + buffers->out_position;
    stream->avail_out = (unsigned)(buffers->out_size - buffers->out_position);
    int result = BZ2_bzDecompress(stream);
    buffers->in_position = buffers->in_size - stream->avail_in;
    buffers->out_position = buffers->out_size - stream->avail_out;
    return result == BZ_OK || result == BZ_STREAM_END ? result == BZ_STREAM_END : fail("its data is corrupt");
}

int codec_step(struct codec *codec, struct codec_buffers *buffers)
{
    static int (*const steps[])(struct codec *, struct codec_buffers *) = {step_gzip, step_xz, step_zstd,
                                                                           step_bzip2};
    size_t before = buffers->in_position + buffers->out_position;
    if (TRY(steps[codec->format](codec, buffers)) &&
        (codec->takes_one || (buffers->is_last && buffers->in_position == buffers->in_size)))
        return 1;
    return codec->compresses || before != buffers->in_position + buffers->out_position
               ? 0
               : fail("it is cut short");
}

void codec_close(struct codec **closed)
{
    struct codec *codec = *closed;
    if (!codec)
        return;
    if (codec->arena) {
        arena_close(&(struct arena *){codec->arena});
        *closed = NULL;
        return;
    }
    (codec->compresses ? deflateEnd : inflateEnd)(&codec->gzip);
    BZ2_bzDecompressEnd(&codec->bzip2);
    lzma_end(&codec->xz);
    ZSTD_freeDCtx(codec->zstd);
    free_pointer(closed);
}
