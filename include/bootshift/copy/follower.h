/* A process that keeps a disk's marks between one copy and the next, and asking it for them. */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/disk/table.h"
#include "bootshift/fs/stamp.h"

int follower_serve(const struct medium *disk, const struct table *table, int (*ready)(void *context),
                   void *context);
/* Both return 1, or 0 where the disk has no follower. */
int follower_find(const struct medium *disk);
int follower_stop(const struct medium *disk);

/*
 * Returns 1 and adds every range of the mounted device that was written since that instant, and perhaps more.
 * Returns 0 where no follower can prove that.
 */
int follower_ask(const struct medium *disk, const struct user *mount, const struct origin *since,
                 struct extents *marks);
/* Lets it forget what it last told of that device: the copy has all of that now. */
void follower_forget(const struct medium *disk, const struct user *mount);
/* Lets it forget everything so far: for a new copy, whose instant is still to come. */
void follower_start_over(const struct medium *disk, const struct user *mount);

/*
 * Has the source's follower note every write to a whole disk from now on. A new copy asks that for the source
 * before it reads it, and for the target once that holds its blocks.
 */
void follower_watch(const struct medium *source, const struct medium *disk);
/* Adds what has been written to the partition's content since. Returns false where that cannot be proved. */
bool follower_ask_writes(const struct medium *source, const struct medium *disk,
                         const struct partition *partition, struct extents *marks);
