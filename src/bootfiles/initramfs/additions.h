/* What the reader and the extender of an initramfs share. */
#pragma once

#include "bootshift/bootfiles/initramfs.h"

#define CPIO_HEADER_SIZE 110
#define CPIO_FILE_SIZE_FIELD 54
#define CPIO_NAME_SIZE_FIELD 94

struct addition {
    char tag[INITRAMFS_TAG_WIDTH + 1];
    struct text archive;
};

struct additions {
    struct addition *items; /* the last one first */
    size_t count;
};

/* Returns the size of what comes before them. */
size_t additions_find(const char *data, size_t size, struct additions *out);
void additions_free(struct additions *additions);
/* One number of a cpio header. */
uint64_t cpio_field(const char *header, size_t offset);
