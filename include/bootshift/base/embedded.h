/* The files of boards/, suites/ and data/, built into the binary. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *path; /* as in the source tree: "boards/generic.ini" */
    const char *data; /* NUL-terminated */
    size_t size;
};

/* Sorted by path, and ended by an entry whose path is NULL. */
extern const struct embedded_file embedded_files[];

/* The content of a file of data/. */
const char *data_file(const char *name);
