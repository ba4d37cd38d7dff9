/*
 * A file that is packed in pieces and ends in an index of them: xz with several blocks, and zstd's seekable
 * format. Threads unpack the pieces that a reader is coming to.
 */
#pragma once

#include "disk/packed/stream.h"

#define ZSTD_SEEK_TABLE_MAGIC 0x184D2A5E
#define ZSTD_SEEKABLE_MAGIC 0x8F92EAB1

struct pieces;

/* Returns 1, or 0 for a file without a sound index, or whose pieces are too large for the memory. */
int pieces_open(const struct packed_file *file, struct pieces **out);
uint64_t pieces_size(const struct pieces *pieces);
bool pieces_seek_slowly(const struct pieces *pieces);
/* Unpacks them all, and gives them to `hash` unless that is NULL. It adds up their size without holes. */
int pieces_check(struct pieces *pieces, XXH3_state_t *hash, uint64_t *data_size);
int pieces_read(struct pieces *pieces, uint8_t *data, size_t size, uint64_t offset);
void pieces_close(struct pieces **pieces);
