/*
 * An update reads all of its boot partition, and little of its root. So the one is copied while the target's
 * root is being examined, which leaves the source idle.
 */
#pragma once

#include "bootshift/base/task.h"
#include "bootshift/copy/partition.h"

struct head_start {
    struct task task;
    _Atomic bool is_copying;
    struct partition_copy copy;
    struct copy_totals totals;
    struct copy_totals *all_totals;
};

void head_start_begin(struct head_start *ahead, const struct partition_copy *copy);
/* Due before a freeze, whose reads must not have to wait. */
int head_start_await(struct head_start *ahead);
/* Returns 1 if `copy` is made, and the source has not been written to since. It then has its outcome. */
int head_start_adopt(struct head_start *ahead, struct partition_copy *copy);
/* Waits, and counts what was copied, also after a failure. */
void head_start_release(struct head_start *ahead);
