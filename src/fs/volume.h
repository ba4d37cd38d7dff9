/* What is known of an open volume. */
#pragma once

#include "bootshift/fs/mount.h"
#include "bootshift/fs/mtools.h"
#include "bootshift/fs/view.h"
#include "bootshift/fs/volume.h"

struct volume {
    bool is_open;
    bool writable;
    const char *directory; /* NULL for FAT through mtools */
    struct private_mount mount;
    struct fat_files fat;
    struct view view;         /* in which its journal is replayed */
    struct range_claim claim; /* of what lies under that view */
    struct volume_watcher watcher;
    unsigned number;
    struct strings changes;
};
