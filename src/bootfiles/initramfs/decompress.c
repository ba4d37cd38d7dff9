/* The compressions of initramfs images and kernel modules. Each decoder stops at the end of its stream. */
#include "bootfiles/initramfs/additions.h"
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <bzlib.h>
#include <lz4.h>
#include <lzma.h>
#include <lzo/lzo1x.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define PIECE_SIZE 32768
#define XZ_MEMORY_LIMIT (256 * MIB)
#define LZO_BLOCK_LIMIT (256 * 1024)

struct stream {
    const char *data;
    size_t size, used;
    data_taker *take;
    void *context;
};

/* Each returns 1, or 0 for damaged data. */
typedef int decoder(struct stream *stream);

static int read_gzip(struct stream *in)
{
    z_stream stream = {.next_in = (const Bytef *)in->data, .avail_in = (uInt)in->size};
    int status = 0, state = inflateInit2(&stream, 16 + MAX_WBITS);
    while (status >= 0 && state == Z_OK) {
        char piece[PIECE_SIZE];
        stream.next_out = (Bytef *)piece;
        stream.avail_out = sizeof(piece);
        state = inflate(&stream, Z_NO_FLUSH);
        status = in->take(in->context, piece, sizeof(piece) - stream.avail_out);
    }
    in->used = in->size - stream.avail_in;
    inflateEnd(&stream);
    return status < 0 ? status : state == Z_STREAM_END;
}

static int read_zstd(struct stream *in)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer input = {in->data, in->size, 0};
    size_t left = 1;
    int status = 0;
    while (context && status >= 0 && left && !ZSTD_isError(left)) {
        char piece[PIECE_SIZE];
        ZSTD_outBuffer output = {piece, sizeof(piece), 0};
        left = ZSTD_decompressStream(context, &output, &input);
        if (!output.pos && input.pos == input.size)
            break;
        status = in->take(in->context, piece, output.pos);
    }
    in->used = input.pos;
    ZSTD_freeDCtx(context);
    return status < 0 ? status : left == 0;
}

static int read_xz(struct stream *in)
{
    lzma_stream stream = {.next_in = (const uint8_t *)in->data, .avail_in = in->size};
    lzma_ret state = lzma_auto_decoder(&stream, XZ_MEMORY_LIMIT, 0);
    int status = 0;
    while (status >= 0 && state == LZMA_OK) {
        char piece[PIECE_SIZE];
        stream.next_out = (uint8_t *)piece;
        stream.avail_out = sizeof(piece);
        state = lzma_code(&stream, LZMA_FINISH);
        status = in->take(in->context, piece, sizeof(piece) - stream.avail_out);
    }
    in->used = in->size - stream.avail_in;
    lzma_end(&stream);
    return status < 0 ? status : state == LZMA_STREAM_END;
}

static int read_bzip2(struct stream *in)
{
    bz_stream stream = {.next_in = (char *)in->data, .avail_in = (unsigned)in->size};
    int status = 0, state = BZ2_bzDecompressInit(&stream, 0, 0);
    while (status >= 0 && state == BZ_OK) {
        char piece[PIECE_SIZE];
        stream.next_out = piece;
        stream.avail_out = sizeof(piece);
        state = BZ2_bzDecompress(&stream);
        if (!stream.avail_in && stream.avail_out == sizeof(piece))
            break;
        status = in->take(in->context, piece, sizeof(piece) - stream.avail_out);
    }
    in->used = in->size - stream.avail_in;
    BZ2_bzDecompressEnd(&stream);
    return status < 0 ? status : state == BZ_STREAM_END;
}

/* The legacy format has no end mark: it stops with the data, or at a chunk of no length. */
static int read_lz4(struct stream *in)
{
    AUTO_FREE char *chunk = xrealloc(NULL, LZ4_LEGACY_CHUNK);
    while (in->size - in->used >= 4) {
        const char *at = in->data + in->used;
        uint64_t length = get_le(at, 4);
        if (!length)
            break;
        in->used += 4;
        if (memcmp(at, LZ4_LEGACY_MAGIC, 4) == 0)
            continue;
        int size = length > in->size - in->used
                       ? -1
                       : LZ4_decompress_safe(at + 4, chunk, (int)length, LZ4_LEGACY_CHUNK);
        if (size < 0)
            return 0;
        in->used += (size_t)length;
        TRY(in->take(in->context, chunk, (size_t)size));
    }
    return 1;
}

/* lzop's file, with the one checksum a block that the kernel expects. */
static int read_lzop(struct stream *in)
{
    enum {
        NAME_LENGTH_AT = 33,
        CHECKSUM_SIZE = 4,
        BLOCK_HEADER_SIZE = 12
    };
    AUTO_FREE unsigned char *block = xrealloc(NULL, LZO_BLOCK_LIMIT);
    if (in->size <= NAME_LENGTH_AT || lzo_init() != LZO_E_OK)
        return 0;
    in->used = NAME_LENGTH_AT + 1 + (size_t)get_be(in->data + NAME_LENGTH_AT, 1) + CHECKSUM_SIZE;
    while (in->used + 4 <= in->size) {
        const char *at = in->data + in->used, *packed = at + 4;
        lzo_uint size = (lzo_uint)get_be(at, 4), unpacked = size;
        if (!size) {
            in->used += 4;
            return 1;
        }
        in->used += BLOCK_HEADER_SIZE;
        if (in->used > in->size || size > LZO_BLOCK_LIMIT || get_be(packed, 4) > in->size - in->used)
            break;
        lzo_uint length = (lzo_uint)get_be(packed, 4);
        packed = in->data + in->used;
        in->used += length;
        if (length != size && (lzo1x_decompress_safe((const unsigned char *)packed, length, block, &unpacked,
                                                     NULL) != LZO_E_OK ||
                               unpacked != size))
            break;
        TRY(in->take(in->context, length == size ? packed : (const char *)block, size));
    }
    return 0;
}

static const struct {
    const char *magic;
    size_t length;
    const char *name;
    decoder *read;
} formats[] = {
    {"\x1f\x8b", 2, "gzip", read_gzip}, {"\x28\xb5\x2f\xfd", 4, "zstd", read_zstd},
    {"\xfd\x37zXZ", 5, "xz", read_xz},  {"\x5d\0\0", 3, "lzma", read_xz},
    {"BZh", 3, "bzip2", read_bzip2},    {LZ4_LEGACY_MAGIC, 4, "LZ4", read_lz4},
    {"\x89LZO", 4, "LZO", read_lzop},
};

int decompress(const char *data, size_t size, size_t *used, data_taker *take, void *context)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct stream stream = {.data = data, .size = size, .take = take, .context = context};
        if (size <= formats[i].length || memcmp(data, formats[i].magic, formats[i].length) != 0)
            continue;
        if (!TRY(formats[i].read(&stream)))
            return fail("the %s data is damaged", formats[i].name);
        if (used)
            *used = stream.used;
        return 1;
    }
    return 0;
}

struct collection {
    struct text *text;
    size_t limit;
};

static int collect(void *context, const char *data, size_t size)
{
    const struct collection *collection = context;
    if (collection->text->size + size > collection->limit)
        return fail("it unpacks to more than %s", format_size(collection->limit).text);
    text_add(collection->text, data, size);
    return 0;
}

int decompress_to_text(const char *data, size_t size, size_t limit, struct text *out)
{
    return decompress(data, size, NULL, collect, &(struct collection){out, limit});
}
