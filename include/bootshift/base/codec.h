/* One streaming interface to zlib, liblzma, libzstd and libbz2. */
#pragma once

#include "bootshift/base/text.h"

enum codec_format {
    CODEC_GZIP,
    CODEC_XZ,
    CODEC_ZSTD,
    CODEC_BZIP2, /* only for CODEC_UNPACK_ONE */
    CODEC_NONE
};

enum codec_job {
    CODEC_PACK,       /* gzip and xz */
    CODEC_UNPACK,     /* streams that follow each other, to the end of the input */
    CODEC_UNPACK_ONE, /* and leave what follows. CODEC_XZ then takes the older lzma too */
};

struct codec;

/* codec_step() moves both positions on. */
struct codec_buffers {
    const uint8_t *in;
    size_t in_size, in_position;
    uint8_t *out;
    size_t out_size, out_position;
    bool is_last; /* no input follows this */
};

int codec_open(enum codec_format format, enum codec_job job, struct codec **out);
/* Returns 1 once the job is done and its last stream whole. Input that is cut short fails. CODEC_UNPACK
 * refuses input that needs more memory than there is. */
int codec_step(struct codec *codec, struct codec_buffers *buffers);
void codec_close(struct codec **codec);

/* For CODEC_UNPACK: its whole state, which only this very codec can take back, in this process or a fork. */
uint64_t codec_memory(const struct codec *codec);
int codec_save(const struct codec *codec, struct text *out);
int codec_restore(struct codec *codec, const struct text *saved);
