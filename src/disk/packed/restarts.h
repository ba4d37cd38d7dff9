/*
 * A file that can only be unpacked from front to back: gzip, one zstd frame, one xz block. The pass that
 * checks it saves the decoder's state as often as the memory allows, and a read starts from the nearest of
 * those.
 */
#pragma once

#include "disk/packed/stream.h"

struct restarts;

/* Unpacks it all, and gives it to `hash` unless that is NULL. Close `out` after a failure too. */
int restarts_open(const struct packed_file *file, XXH3_state_t *hash, struct restarts **out,
                  struct packed_facts *facts);
int restarts_read(struct restarts *restarts, uint8_t *data, size_t size, uint64_t offset);
void restarts_close(struct restarts **restarts);
