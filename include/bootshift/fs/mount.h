/* Mounts in a namespace of our own, which the kernel takes down however the process ends. */
#pragma once

#include "bootshift/disk/loop.h"
#include "bootshift/disk/table.h"

/* A new directory in memory that no other process sees. */
int scratch_directory(char **path);

/*
 * How the running system has this partition mounted. Returns 1 and one user, or 0 if it is not mounted.
 * Refuses one that is held in a way that cannot be followed.
 */
int partition_mount_find(const struct medium *medium, const struct partition *partition, struct users *out);
/* The same, and a partition that is not mounted stays so until the claim is released. */
int partition_mount_find_or_claim(const struct medium *medium, const struct partition *partition,
                                  struct users *out, struct range_claim *claim);

/* A filesystem's top, with nothing mounted over any part of it, now or later. */
struct private_mount {
    char *path;
    char node[48];    /* the device that is mounted */
    struct loop loop; /* closed where the running system's own mount is shared */
    bool writable;
    bool was_read_only; /* the running system has it read-only, and gets it back so */
};

#define PRIVATE_MOUNT_CLOSED ((struct private_mount){.loop = LOOP_CLOSED})

/* Read-only, it writes nothing to the disk: no access time, and no journal replay but in a throwaway view.
 * `options` may be NULL. */
int private_mount_open(const struct medium *medium, const struct partition *partition, bool writable,
                       const char *options, struct private_mount *out);
/* Until it is closed, readers of that partition get this mount, and so what it has read. Close theirs first.
 */
void private_mount_lend(const struct medium *medium, const struct partition *partition,
                        const struct private_mount *own);
int private_mount_flush(const struct private_mount *mount);
int private_mount_close(struct private_mount *mount);
void private_mount_release(struct private_mount *mount); /* for AUTO() */

/* Before Linux 6.7, btrfs remembers a filesystem's state on a loop device that has gone, and then refuses an
 * older state, such as a view leaves behind. */
void btrfs_forget_loops(void);
