/* A compressed file, and reading it from front to back. */
#pragma once

#include "bootshift/base/codec.h"
#include "bootshift/disk/packed.h"

#include <xxhash.h>

struct packed_file {
    char *path;
    int fd;
    enum codec_format format;
    uint64_t size;
    uint64_t memory; /* for what is kept of it, beside the decoder's own */
};

enum codec_format packed_format_of(const char *path);
/* Takes `fd` over; with -1 it opens the path. Close `out` after a failure too. */
int packed_file_open(const char *path, int fd, struct packed_file *out);
void packed_file_close(struct packed_file *file);
/* Inside this folder damage is an ERROR_FAULT. This puts a failure into words for the user. */
int packed_explain(const struct packed_file *file, int status);
int packed_check_size(uint64_t unpacked);

/* {0} is a closed one. */
struct stream {
    const struct packed_file *file;
    struct codec *codec;
    uint8_t *input;
    struct codec_buffers buffers;
    uint64_t read_until;
    bool has_ended;
};

int stream_open(const struct packed_file *file, struct stream *out);
/* Returns how many bytes it got: fewer than `size` only at the end. */
int stream_read(struct stream *stream, uint8_t *data, size_t size);
/* How far into the file the decoder has come. */
uint64_t stream_position(const struct stream *stream);
/* Goes back or forth to where codec_save() was called, at that position. */
int stream_restore(struct stream *stream, uint64_t position, const struct text *state);
void stream_close(struct stream *stream);

/* Never NULL. */
XXH3_state_t *hash_start(void);
void hash_release(XXH3_state_t **state);
