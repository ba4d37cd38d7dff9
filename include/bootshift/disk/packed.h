/* Compressed images: .gz, .xz and .zst. */
#pragma once

#include "bootshift/disk/medium.h"

bool is_packed_name(const char *path);
/* Unpacks it into a nameless, sparse file in TMPDIR or /var/tmp. The medium bears the compressed file's name.
 */
int packed_open(const char *path, struct medium *out);
/* The same, with zeros after the table and the beginning of the first partition. */
int packed_open_head(const char *path, struct medium *out);
/* Compresses the image into `fd` as the name `path` asks, flushes that, and reads it back. */
int packed_write(const struct medium *image, int fd, const char *path);
