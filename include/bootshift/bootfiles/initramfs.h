/*
 * Looking into an initramfs, and adding to one. The kernel unpacks archives one after another, so an
 * addition is an archive at the end: nothing is repacked, and taking it off gives back the exact bytes.
 */
#pragma once

#include "bootshift/base/text.h"

#define INITRAMFS_LIMIT ((size_t)400 * 1024 * 1024)
#define INITRAMFS_TAG_WIDTH 16

struct initramfs_member {
    char *name; /* "conf/conf.d/resume" */
    unsigned mode;
    struct text text;                  /* of a link or a small text file; otherwise empty */
    char tag[INITRAMFS_TAG_WIDTH + 1]; /* of the addition that it is in; empty in the original */
};

struct initramfs {
    bool is_readable;
    char kernel_version[80]; /* empty if it has no modules */
    struct strings modules;  /* as module_name() gives them; those of additions do not count */
    struct text init;        /* the original /init, also a binary, unless it is a link or over 4 MiB */
    struct {
        struct initramfs_member *items;
        size_t count;
    } members; /* in order, without modules and firmware. A later one replaces an earlier one of its name */
};

/* Bare or inside a U-Boot image. What cannot be unpacked is not an error: it is left unreadable. */
int initramfs_read(const struct text *image, struct initramfs *out);
void initramfs_free(struct initramfs *initramfs);
/* As the kernel would leave it, or as it is without the additions. NULL if there is none. */
const struct initramfs_member *initramfs_find(const struct initramfs *initramfs, const char *name);
const struct initramfs_member *initramfs_find_original(const struct initramfs *initramfs, const char *name);
/* "kernel/usb-storage.ko.xz" gives "usb_storage". NULL if the path is not a module's. */
char *module_name(const char *path);

/* Builds an addition, with no trailer. `mode` includes the file's type. */
void archive_add(struct text *archive, const char *name, unsigned mode, const void *data, size_t size);

/* A text file, after those of its directories that `initramfs` lacks. `mode` is the permissions alone. */
void archive_add_file(struct text *archive, const struct initramfs *initramfs, const char *name,
                      unsigned mode, const char *content);
/* Replaces the addition that has this tag; an empty archive removes it. Returns 1 if the image changed. */
int initramfs_extend(struct text *image, const char *tag, const struct text *archive);
/* The size of a bare initramfs without its additions. */
size_t initramfs_original_size(const char *data, size_t size);
