#include "bootshift/base/decompress.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/codec.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <lz4.h>
#include <lzo/lzo1x.h>
#include <string.h>

#define PIECE_SIZE 32768
#define LZO_BLOCK_LIMIT (256 * 1024)

struct stream {
    const char *data;
    size_t size, used;
    take_piece *take;
    void *context;
    enum codec_format format;
};

/* Each returns 1, or 0 for damaged data. */
typedef int decoder(struct stream *stream);

static int read_by_codec(struct stream *in)
{
    AUTO(codec_close) struct codec *codec = NULL;
    uint8_t piece[PIECE_SIZE];
    struct codec_buffers buffers = {(const uint8_t *)in->data, in->size, 0, piece, sizeof(piece), 0, true};
    int state = TRY(codec_open(in->format, CODEC_UNPACK_ONE, &codec));
    for (; state == 0; buffers.out_position = 0) {
        state = codec_step(codec, &buffers);
        TRY(in->take(in->context, (const char *)piece, buffers.out_position));
    }
    in->used = buffers.in_position;
    return state > 0;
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
    enum codec_format format;
} formats[] = {
    {"\x1f\x8b", 2, "gzip", read_by_codec, CODEC_GZIP},
    {"\x28\xb5\x2f\xfd", 4, "zstd", read_by_codec, CODEC_ZSTD},
    {"\xfd\x37zXZ", 5, "xz", read_by_codec, CODEC_XZ},
    {"\x5d\0\0", 3, "lzma", read_by_codec, CODEC_XZ},
    {"BZh", 3, "bzip2", read_by_codec, CODEC_BZIP2},
    {LZ4_LEGACY_MAGIC, 4, "LZ4", read_lz4, CODEC_NONE},
    {"\x89LZO", 4, "LZO", read_lzop, CODEC_NONE},
};

int decompress(const char *data, size_t size, size_t *used, take_piece *take, void *context)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct stream stream = {data, size, 0, take, context, formats[i].format};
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

static int collect(void *context, const char *data, size_t size)
{
    const struct collection *collection = context;
    if (collection->out->size + size > collection->limit)
        return fail("it unpacks to more than %s", format_size(collection->limit).text);
    text_add(collection->out, data, size);
    return 0;
}

int decompress_to_text(const char *data, size_t size, size_t limit, struct text *out)
{
    return decompress(data, size, NULL, collect, &(struct collection){.limit = limit, .out = out});
}
