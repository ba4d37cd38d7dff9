/* Starting a disk that already holds this system: a migration without the copy. */
#pragma once

#include "bootshift/migration/start.h"

struct boot_switch {
    struct pair *pair;
    const char *source, *target; /* the source is NULL for the running system */
    struct succession succession;
    bool is_same_pair;   /* the earlier migration was between these two disks, and its way back is kept */
    char *rollback_card; /* set instead of all the rest where the target is the card */
    bool is_done;        /* the board starts that disk already */
};

/* Every refusal comes from here, and nothing is written. */
int switch_prepare(struct boot_switch *self);
void switch_describe(const struct boot_switch *self, struct strings *lines);
int switch_run(struct boot_switch *self);
void switch_release(struct boot_switch *self);
