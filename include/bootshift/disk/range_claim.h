/*
 * Keeps others from mounting a part of a disk that bootshift reaches by another path. It opens exclusively
 * every kernel device that shows those bytes: the partition, or somebody's loop device on an image. The
 * disk's other partitions stay free.
 */
#pragma once

#include "bootshift/disk/medium.h"

struct range_claim {
    dev_t *items;
    size_t count;
};

/* A reader leaves alone what is mounted already. A writer refuses it. Claims of one process may overlap. */
int range_claim_take(const struct medium *medium, uint64_t start, uint64_t size, bool will_write,
                     struct range_claim *out);
void range_claim_release(struct range_claim *claim);

/* Makes claims on this disk last until the process ends, so that nothing mounts it between two steps. */
void range_claims_keep(const struct medium *medium);
/* Gives up those that overlap the range, for a mount or a claim of the whole disk that takes their place. */
void range_claims_yield(const struct place *place, uint64_t size);
bool range_claims_overlap(const struct place *place, uint64_t size);

/* Whether this bootshift or another has claimed that device. */
bool range_claim_exists(dev_t device);
