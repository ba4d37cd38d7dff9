/* The compressions of initramfs images and kernel modules. */
#include "bootshift/bootfiles/initramfs.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

static const struct {
    const char *magic;
    size_t length;
    const char *program;
} programs[] = {
    {"\x28\xb5\x2f\xfd", 4, "zstd"}, {"\xfd\x37zXZ", 5, "xz"}, {"\x5d\0\0", 3, "xz"},
    {"\x02\x21\x4c\x18", 4, "lz4"},  {"BZh", 3, "bzip2"},      {"\x89LZO", 4, "lzop"},
};

static int gunzip(const char *data, size_t size, int (*take)(void *, const char *, size_t), void *context)
{
    z_stream stream = {.next_in = (const Bytef *)data, .avail_in = (uInt)size};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return fail("cannot start zlib");
    int status = 0, state = Z_OK;
    while (status >= 0 && state == Z_OK) {
        char piece[32768];
        stream.next_out = (Bytef *)piece;
        stream.avail_out = sizeof(piece);
        state = inflate(&stream, Z_NO_FLUSH);
        status = take(context, piece, sizeof(piece) - stream.avail_out);
        if (state == Z_STREAM_END && stream.avail_in > 2 && *stream.next_in == 0x1f)
            state = inflateReset(&stream);
    }
    inflateEnd(&stream);
    TRY(status);
    return state == Z_STREAM_END ? 1 : fail("the gzip data is damaged");
}

int decompress(const char *data, size_t size, int (*take)(void *context, const char *data, size_t size),
               void *context)
{
    if (size > 2 && memcmp(data, "\x1f\x8b", 2) == 0)
        return gunzip(data, size, take, context);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (size <= programs[i].length || memcmp(data, programs[i].magic, programs[i].length) != 0)
            continue;
        const struct text input = {.data = (char *)data, .size = size};
        TRY(run(&(struct run){.argv = ARGV(programs[i].program, "-dc"),
                              .input = &input,
                              .on_output = take,
                              .context = context}));
        return 1;
    }
    return 0;
}
