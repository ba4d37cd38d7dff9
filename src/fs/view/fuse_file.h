/* The kernel's FUSE protocol, as far as a filesystem needs it that is one file of a fixed size. */
#pragma once

#include "bootshift/base/memory.h"

struct fuse_file {
    int device; /* /dev/fuse */
    uint64_t size;
    int (*read)(void *context, void *data, size_t size, uint64_t offset);
    int (*write)(void *context, const void *data, size_t size, uint64_t offset);
    void *context;
    char *buffer; /* of FUSE_FILE_BUFFER bytes */
};

#define FUSE_FILE_LARGEST_IO (1U << 20)
#define FUSE_FILE_BUFFER (FUSE_FILE_LARGEST_IO + 4096)

/* Answers one request, if there is one. Returns false once the connection has ended. */
bool fuse_file_serve(const struct fuse_file *file);
