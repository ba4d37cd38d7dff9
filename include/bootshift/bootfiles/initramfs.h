/*
 * Looking into an initramfs, and adding to one. The kernel unpacks archives one after another, so an
 * addition is a plain archive at the end: nothing is repacked, and taking it off gives back the exact bytes.
 */
#pragma once

#include "bootshift/base/text.h"

#define INITRAMFS_LIMIT ((size_t)400 * 1024 * 1024)

struct initramfs_setting {
    char *name; /* "conf/conf.d/resume" */
    struct text text;
};

struct initramfs {
    bool is_readable;
    bool takes_scripts;      /* made by initramfs-tools, which runs what it finds in conf/conf.d */
    char kernel_version[80]; /* empty if it has no modules */
    struct strings modules;  /* as module_name() gives them */
    struct {
        struct initramfs_setting *items;
        size_t count;
    } settings; /* conf/param.conf and conf/conf.d/, as the kernel would leave them */
};

/* Bare or inside a U-Boot image. What cannot be unpacked is not an error: it is left unreadable. */
int initramfs_read(const struct text *image, struct initramfs *out);
void initramfs_free(struct initramfs *initramfs);
/* "kernel/usb-storage.ko.xz" gives "usb_storage". NULL if the path is not a module's. */
char *module_name(const char *path);
/* Streams the unpacked data to `take`. Returns 1, or 0 where it is not compressed in a known way. */
int decompress(const char *data, size_t size, int (*take)(void *context, const char *data, size_t size),
               void *context);

/* Builds an addition, with no trailer. `mode` includes the file's type. */
void archive_add(struct text *archive, const char *name, unsigned mode, const void *data, size_t size);

/* Replaces the addition that has this tag; an empty archive removes it. Returns 1 if the image changed. */
int initramfs_extend(struct text *image, const char *tag, const struct text *archive);
/* The size of a bare initramfs without its additions. */
size_t initramfs_original_size(const char *data, size_t size);
