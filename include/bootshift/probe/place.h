/* Where bytes really lie, under partitions and loop devices, and who uses them. Always the real kernel. */
#pragma once

#include "bootshift/base/text.h"

#include <sys/types.h>

/* A byte offset in a whole disk (inode 0) or in a regular file. */
struct place {
    dev_t device;
    ino_t inode;
    uint64_t offset;
};

struct place place_of_device(dev_t device);
bool place_same_store(const struct place *a, const struct place *b);
bool place_overlaps(const struct place *a, uint64_t a_size, const struct place *b, uint64_t b_size);
/* Whether `path`, or the nearest parent of it that exists, is on a filesystem inside that range. */
bool place_holds_path(const struct place *place, uint64_t size, const char *path);

/* The same for a disk or file: whether its bytes are kept inside that range, however indirectly. */
bool place_holds(const struct place *place, uint64_t size, const struct place *inner, uint64_t inner_size);

/* Where bootshift keeps its lock and its private mounts. users_of() leaves those mounts out. */
#define RUNTIME_DIR "/run/bootshift"

/* A kernel block device, and what it is used for. */
struct user {
    char node[48]; /* "/dev/sda1" */
    dev_t device;
    dev_t disk;     /* the whole disk whose queue serves `device` */
    uint64_t start; /* of `device` on `disk` */
    struct place place;
    uint64_t size;
    char *mount_point; /* NULL unless mounted; a mount of the filesystem's top where there is one */
    bool mounts_top;
    bool writable; /* the filesystem is mounted read-write */
    char *options; /* the filesystem's own mount options */
    bool is_ours;  /* this process has a private mount of it */
    bool is_swap;
    bool is_loop;
    bool is_luks;      /* an open LUKS volume: `disk`, `start` and `place` are those of its data */
    bool is_temporary; /* and one that a bootshift has opened for its own use */
    char holder[32];   /* the device-mapper or RAID device on top of it */
};

struct users {
    struct user *items;
    size_t count;
};

/* Every block device that overlaps the range, used or not. */
int users_of(const struct place *place, uint64_t size, struct users *out);
void users_free(struct users *users);

/* The files that the kernel swaps to. */
void active_swap_files(struct strings *paths);
