/* Changes that are written down on a copy, to be made later without the source. */
#pragma once

#include "bootshift/base/text.h"

/* Followed by `size` bytes. Laid out alike on 32 and 64 bits. */
struct change {
    uint32_t kind, size;
    uint64_t id, generation; /* of the file */
    uint64_t offset, length;
};

struct journal {
    char *path; /* NULL while it is closed */
    int fd;
    uint64_t written;
    struct text pending;
};

typedef int journal_reader(void *context, const struct change *change, const void *data);

int journal_create(const char *path, struct journal *out);
int journal_add(struct journal *journal, const struct change *change, const void *data);
/* Flushes it, and reads it back. */
int journal_finish(struct journal *journal);
void journal_close(struct journal *journal);
/* Returns 1, or 0 where there is no such file. */
int journal_replay(const char *path, journal_reader *reader, void *context);
