/* Sparing a walk the directories that hold nothing new, by the evidence of the inode tables. */
#pragma once

#include "bootshift/base/extents.h"

#include <sys/stat.h>

struct inode_sieve {
    const char *top, *node; /* a mount that nothing else writes to, and its device */
    /* Is asked about every inode. `found` has what file_version() needs. */
    bool (*is_known)(void *context, const struct stat *found);
    void *context;
};

/*
 * Adds the inodes of the directories that a walk must enter to meet every unknown inode, under each of its
 * names. Returns false where it cannot tell, as when a file was changed and its directory was not.
 */
bool unknown_inodes_locate(const struct inode_sieve *sieve, struct extents *directories);
