/* Sparing a walk the directories that hold nothing new, by the evidence of the inode tables. */
#pragma once

#include "bootshift/fs/filesystem.h"

struct inode_sieve {
    const char *top, *node;            /* a mount that nothing else writes to, and its device */
    const struct inode_choice *choice; /* all others are known; NULL for every inode */
    /* Is asked about each, with what an inode_visitor gets. */
    bool (*is_known)(void *context, const struct stat *found, uint64_t generation);
    void *context;
};

/*
 * Adds the inodes of the directories that a walk must enter to meet every unknown inode, under each of its
 * names. Returns false where it cannot tell, as when a file was changed and its directory was not.
 */
bool unknown_inodes_locate(const struct inode_sieve *sieve, struct extents *directories);
