/* Whole-file and positioned I/O, with every result checked. Paths are followed as name_find() does. */
#pragma once

#include "bootshift/base/held_name.h"
#include "bootshift/base/text.h"

#include <sys/types.h>

/* Ends the name of a new file until it takes the old one's place. A cut may leave one behind. */
#define REPLACEMENT_SUFFIX ".bootshift-new"

/* Appends to `out`. Returns 1, or 0 for a missing file; refuses one over `limit` bytes. */
int file_read(const char *path, size_t limit, struct text *out);

typedef int take_piece(void *context, const char *data, size_t size);
/* Reads a file of any size, piece by piece. Returns as file_read() does. */
int file_scan(const struct held_name *file, take_piece *take, void *context);

/* The context of collect_piece(), which gathers the pieces up to a limit. */
struct collection {
    const char *path;
    size_t limit, taken;
    struct text *out;
};

take_piece collect_piece;

/*
 * Atomic and durable: a crash leaves the old content or the new. An existing file keeps its metadata, unless
 * `mode` is private.
 */
int file_replace(const char *path, const void *data, size_t size, mode_t mode);
/* The same, but an existing file always keeps its metadata. `label`, unless NULL, is for SELinux. */
int file_replace_at(const struct held_name *file, const void *data, size_t size, mode_t mode,
                    const char *label);
/* Removes a link itself. Removing what is missing succeeds. */
int file_remove(const char *path);

/* One plain write to an existing file, for the kernel's control files. */
int file_poke(const char *path, const char *value);

/* Appends the sorted names, without "." and "..". Returns 1, or 0 for a missing directory. */
int directory_list(const char *path, struct strings *names);
int directory_list_at(const struct held_name *directory, struct strings *names);
int directory_make(const char *path, mode_t mode); /* and its parents */
/* Returns 1 if it is new. */
int directory_make_at(const struct held_name *directory, mode_t mode);
/* Flushes the directory that holds the name. */
int directory_flush(const struct held_name *entry);
char *path_parent(const char *path);
const char *path_name(const char *path);
/* Whether it is that directory, or lies under it. Every path lies in "". */
bool path_lies_in(const char *path, const char *directory);

/* All of it or a failure, which calls the file `name`. */
int read_exactly(int fd, void *data, size_t size, uint64_t offset, const char *name);
int write_exactly(int fd, const void *data, size_t size, uint64_t offset, const char *name);
/* Flushes, closes and sets *fd to -1. */
int close_written(int *fd, const char *name);

int random_fill(void *data, size_t size);
