#include "bootshift/base/codec.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <bzlib.h>
#include <lzma.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (15 + 16)
#define THREAD_LIMIT 4
#define XZ_PRESET 1 /* a board takes hours over the default */
#define XZ_MEMORY_LIMIT GIB
#define XZ_BOOT_MEMORY_LIMIT (256 * MIB)

struct codec {
    enum codec_format format;
    bool compresses, takes_one;
    bool is_between_streams;
    z_stream gzip;
    lzma_stream xz;
    bz_stream bzip2;
    ZSTD_CCtx *zstd_packer;
    ZSTD_DCtx *zstd_unpacker;
};

static bool start(struct codec *codec)
{
    uint32_t threads = (uint32_t)min_u64(max_u64(lzma_cputhreads(), 1), THREAD_LIMIT);
    const lzma_mt xz = {.threads = threads, .preset = XZ_PRESET, .check = LZMA_CHECK_CRC64};
    if (codec->format == CODEC_GZIP)
        return (codec->compresses
                    ? deflateInit2(&codec->gzip, 3, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY)
                    : inflateInit2(&codec->gzip, GZIP_WINDOW)) == Z_OK;
    if (codec->format == CODEC_BZIP2)
        return BZ2_bzDecompressInit(&codec->bzip2, 0, 0) == BZ_OK;
    if (codec->format == CODEC_XZ && codec->takes_one)
        return lzma_auto_decoder(&codec->xz, XZ_BOOT_MEMORY_LIMIT, 0) == LZMA_OK;
    if (codec->format == CODEC_XZ)
        return (codec->compresses
                    ? lzma_stream_encoder_mt(&codec->xz, &xz)
                    : lzma_stream_decoder(&codec->xz, XZ_MEMORY_LIMIT, LZMA_CONCATENATED)) == LZMA_OK;
    if (!codec->compresses)
        return (codec->zstd_unpacker = ZSTD_createDCtx());
    if (!(codec->zstd_packer = ZSTD_createCCtx()))
        return false;
    /* A libzstd without threads declines this, and works alone. */
    ZSTD_CCtx_setParameter(codec->zstd_packer, ZSTD_c_nbWorkers, (int)threads);
    return !ZSTD_isError(ZSTD_CCtx_setParameter(codec->zstd_packer, ZSTD_c_checksumFlag, 1));
}

int codec_open(enum codec_format format, enum codec_job job, struct codec **out)
{
    *out = xalloc(sizeof(**out));
    **out = (struct codec){
        .format = format, .compresses = job == CODEC_PACK, .takes_one = job == CODEC_UNPACK_ONE};
    return start(*out) ? 0 : fail("there is not enough memory for its compression");
}

/* Each of these returns 1 at the end of a stream. */

static int step_gzip(struct codec *codec, struct codec_buffers *buffers)
{
    z_stream *stream = &codec->gzip;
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
    return fail("%s", result == LZMA_FORMAT_ERROR                                 ? "it is not an xz file"
                      : result == LZMA_MEM_ERROR || result == LZMA_MEMLIMIT_ERROR ? "it needs too much memory"
                                                                                  : "its data is corrupt");
}

static int step_zstd(struct codec *codec, struct codec_buffers *buffers)
{
    ZSTD_inBuffer in = {buffers->in, buffers->in_size, buffers->in_position};
    ZSTD_outBuffer out = {buffers->out, buffers->out_size, buffers->out_position};
    size_t left = codec->compresses ? ZSTD_compressStream2(codec->zstd_packer, &out, &in,
                                                           buffers->is_last ? ZSTD_e_end : ZSTD_e_continue)
                                    : ZSTD_decompressStream(codec->zstd_unpacker, &out, &in);
    buffers->in_position = in.pos;
    buffers->out_position = out.pos;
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
    (codec->compresses ? deflateEnd : inflateEnd)(&codec->gzip);
    BZ2_bzDecompressEnd(&codec->bzip2);
    lzma_end(&codec->xz);
    ZSTD_freeCCtx(codec->zstd_packer);
    ZSTD_freeDCtx(codec->zstd_unpacker);
    free_pointer(closed);
}
