/* One streaming interface to zlib, liblzma and libzstd. */
#pragma once

#include "bootshift/base/memory.h"

struct codec;

/* codec_step() moves both positions on. */
struct codec_buffers {
    const uint8_t *in;
    size_t in_size, in_position;
    uint8_t *out;
    size_t out_size, out_position;
    bool is_last; /* no input follows this */
};

bool codec_knows(const char *path);
/* By the end of the name. */
int codec_open(const char *path, bool compresses, struct codec **out);
/* Returns 1 once the last input is used up and its stream is whole. */
int codec_step(struct codec *codec, struct codec_buffers *buffers);
void codec_close(struct codec **codec);
