/*
 * The process behind `bootshift mount`. It opens a disk's volumes as every other command does, and keeps them
 * open until the owner has unmounted them: a replayed journal or a compressed image lasts only as long.
 */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/fs/public_mount.h"

#include <limits.h>

/* Plain data, as the holder sends it. */
struct offered_mount {
    unsigned partition; /* 0 for a bind mount */
    char point[PATH_MAX], bound[PATH_MAX];
    struct mountable volume;
    char problem[512]; /* why it cannot be shown; or empty */
};

/* {0} is empty. */
struct mount_holder {
    struct helper process;
    bool has_root;      /* which is the first. Without one, each partition has a directory of its own */
    bool hides_journal; /* what was written just before a power cut does not show */
    struct offered_mount *items;
    size_t count;
};

/* The caller must have made no private mount, and no thread. `root` is --root, or 0. */
int mount_holder_start(const char *disk, unsigned root, struct mount_holder *out);
/* Leaves it running for as long as the mount that is now on `directory` exists. */
int mount_holder_detach(struct mount_holder *holder, const char *directory);
/* Ends it, unless it was detached. */
void mount_holder_release(struct mount_holder *holder);
