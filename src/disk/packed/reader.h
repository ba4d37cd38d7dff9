/* What the writer of a compressed image needs of its reader. */
#pragma once

#include "disk/packed/stream.h"

/* Unpacks all of that open file into `hash`. */
int packed_read_back(const char *path, int fd, XXH3_state_t *hash);
/* Notes on the file that these packed bytes were found sound. Not every filesystem keeps that. */
void packed_mark_sound(int fd, uint64_t packed_hash);
