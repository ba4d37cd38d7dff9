/* Compressed images: .gz, .xz and .zst. fs/packed_view.h opens one as a medium. */
#pragma once

#include "bootshift/disk/medium.h"

bool is_packed_name(const char *path);
/* For an image that shows no table: refuses it if it is compressed, though its name does not say so. */
int packed_refuse_misnamed(const struct medium *medium);

/* Compresses the image into `fd` as the name `path` asks, flushes that, and reads it back. */
int packed_write(const struct medium *image, int fd, const char *path);

/* Its table and the beginning of its first partition, in memory, with zeros after that. Nothing is checked.
 */
int packed_open_head(const char *path, struct medium *out);

enum packed_check {
    PACKED_CHECK_FIRST,   /* all of it, before anything is read */
    PACKED_CHECK_AS_READ, /* where it comes in pieces with checksums of their own */
};

/* Reading any part of such a file, where it lies. What it keeps takes a quarter of the available memory. */
struct packed_reader;

struct packed_facts {
    uint64_t size;
    uint64_t data;     /* without its holes; known for a checked file that seeks slowly */
    int fd;            /* the reader's own */
    bool seeks_slowly; /* too slowly to be copied file by file */
    bool cannot_seek;  /* even to look at its boot files */
};

/* Refuses a damaged file. No thread is left running, so that the process may fork. */
int packed_reader_open(const char *path, enum packed_check check, struct packed_reader **out);
struct packed_facts packed_reader_facts(const struct packed_reader *reader);
/* For a process that has closed the descriptors which it inherited. */
void packed_reader_adopt(struct packed_reader *reader, int fd);
int packed_reader_read(void *context, void *data, size_t size, uint64_t offset);
void packed_reader_close(struct packed_reader **reader);

/* The medium of an open file that stands for the image at `path`. */
int packed_open_stand_in(int fd, const char *path, struct medium *out);

/* A scratch copy is a nameless, sparse file in TMPDIR or /var/tmp. Its medium bears the image's name. */
const char *scratch_copy_directory(void);
int scratch_copy_check_room(const char *path, uint64_t data);
int scratch_copy_of_reader(struct packed_reader *reader, const char *path, struct medium *out);
/* Puts one in the place of an image that is being read where it lies. Nothing may be mounted on that. */
int scratch_copy_replace(struct medium *image);
