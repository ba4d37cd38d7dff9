/* Unpacking what is in memory and known by its first bytes: initramfs images, kernels and modules. */
#pragma once

#include "bootshift/base/file.h"

#define LZ4_LEGACY_MAGIC "\x02\x21\x4c\x18"
#define LZ4_LEGACY_CHUNK (8 << 20)

/*
 * Streams one compressed stream to `take`, and sets *used, which may be NULL, to its length. Returns 1, or 0
 * where the data is not compressed in a known way.
 */
int decompress(const char *data, size_t size, size_t *used, take_piece *take, void *context);
/* The same into a text, of up to `limit` bytes. */
int decompress_to_text(const char *data, size_t size, size_t limit, struct text *out);
