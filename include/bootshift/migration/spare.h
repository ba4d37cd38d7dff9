/* A clone whose source or target is part of a migration. */
#pragma once

#include "bootshift/clone/clone.h"
#include "bootshift/migration/pair.h"

/* {0} is empty. */
struct spare {
    struct clone *clone;
    const struct settings *settings;
    struct edits reunion;  /* what makes the copy of a root-only drive stand alone */
    bool updates_own_pair; /* the target is the other disk of the source's migration */
};

/* Before clone_prepare(): lets the copy of a shared drive have the boot loader of its card. */
void spare_begin(struct spare *spare);
/* Between clone_prepare() and clone_prepare_edits(). Notes which disk starts afterwards. */
int spare_prepare(struct spare *spare);
/* After the clone: puts back what the migration had on that disk. */
int spare_finish(struct spare *spare);
/* Sets clone->facts.partner, for clone_admit(). spare_prepare() does that too. */
void spare_describe_partner(const struct settings *settings, struct clone *clone);
void spare_release(struct spare *spare);
