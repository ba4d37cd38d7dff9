#pragma once

#include "bootshift/copy/partition.h"
#include "copy/files/inode.h"

/* Refuses a source that has files beneath the part's covers, unless they are excluded. */
int part_check_covers(const struct tree *source, const struct part *part, const struct strings *excludes);
/* The same for files at the place of one of the target's snapshots. `part` has no holes for those yet. */
int part_check_targets_snapshots(const struct tree *source, const struct tree *target,
                                 const struct part *part, const struct strings *excludes);
/* An empty lost+found belongs to its filesystem, and not in a directory of another. */
void part_leave_lost_and_found(struct part *part, const struct tree *source, const struct tree *target);
