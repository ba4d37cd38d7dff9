/* A whole disk or an image file, open for direct I/O. */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/base/extents.h"
#include "bootshift/base/held_name.h"
#include "bootshift/probe/drive.h"
#include "bootshift/probe/place.h"

#define FENCE_LIMIT 16

/* While it is up, no write and no writable loop device reaches a byte outside its ranges. */
struct fence {
    bool is_up;
    size_t count;
    struct extent items[FENCE_LIMIT];
};

bool fence_covers(const struct fence *fence, uint64_t start, uint64_t size);

struct medium {
    char *path;             /* "/dev/sda", or the image's path */
    int fd;                 /* -1 for an image that is still to be created */
    struct held_name entry; /* an image's name, in its directory */
    bool is_image;
    bool is_loop;
    bool is_view;      /* a file of fs/view.h, which has no cache */
    bool is_throwaway; /* a view whose writes reach no disk */
    bool direct;       /* false where the filesystem under an image lacks O_DIRECT */
    bool writable;
    uint64_t size;
    uint32_t sector_size;
    int cached_fd; /* of the image whose page cache lies under an encrypted partition's inside; or 0 */
    uint64_t first_bytes_hash; /* at opening: tells the claim that it is still the same disk */
    struct fence fence;
    bool may_erase_kept;   /* the owner has asked for all of a shared drive */
    uint64_t mark_place;   /* of the sector that disk/unfinished.h takes: 0, except on a shared drive */
    struct helper server;  /* the process behind a view that is no more than a medium; it ends with it */
    uint64_t scratch_size; /* of a compressed image: its data, or what its scratch copy would take */
    uint64_t sound_sector; /* the offset of one that can be read for as long as the disk is there */
    bool seeks_slowly;     /* that image is quick to read only from front to back */
    bool is_scratch_copy;
    struct place place;
    struct drive drive; /* model, serial and bus */
};

#define MEDIUM_CLOSED ((struct medium){.fd = -1})

/* For reading. `name` is "/dev/sda", "sda", a link to one, or a file. Refuses a partition. */
int medium_open(const char *name, struct medium *out);
/* Returns the number of the partition that `name` is, and its disk's node, to be freed; or 0 for anything
 * else. */
unsigned medium_disk_of(const char *name, char **disk);
/* The disk that holds the running system's root. */
int medium_open_root(struct medium *out);
/* Like medium_open(), but a missing file outside /dev is accepted, to be created at `size` by the claim. */
int medium_open_or_plan(const char *name, uint64_t size, uint32_t sector_size, struct medium *out);
/* An image that is still to be created. It takes the entry over. */
struct medium medium_plan(struct held_name *entry, uint64_t size, uint32_t sector_size);
/* Creates it, readable by root alone, and opens it for reading. */
int medium_create(struct medium *medium);
void medium_close(struct medium *medium);
/* Closes what disk/plaintext.h has opened on it. medium_close() does so too. */
void medium_drop_layers(const struct medium *medium);
void medium_set_layer_dropper(void (*drop)(const struct medium *medium));

/* A kernel block device of any kind, a partition too, for reading. */
int medium_open_node(const char *node, struct medium *out);

/* At any alignment, past the page cache. */
int medium_read(const struct medium *medium, void *data, size_t size, uint64_t offset);
int medium_write(const struct medium *medium, const void *data, size_t size, uint64_t offset);
/* For whatever writes by another way than medium_write(). */
int medium_check_fence(const struct medium *medium, uint64_t start, uint64_t size);
/* In an image. Fails on a filesystem that keeps no holes. */
int medium_punch_hole(const struct medium *medium, uint64_t start, uint64_t size);
int medium_flush(const struct medium *medium);
/* Writes, flushes and reads back. */
int medium_write_checked(const struct medium *medium, const void *data, size_t size, uint64_t offset);

/* A descriptor of the same medium without O_DIRECT, its cache dropped, for libraries. `flags`: O_RDONLY or
 * O_RDWR. */
int medium_reopen(const struct medium *medium, int flags);
