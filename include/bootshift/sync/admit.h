/* Whether one disk's files may replace another's. One pure function decides that, for every job. */
#pragma once

#include "bootshift/base/guards.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/sync/sole_files.h"

enum sync_kind {
    SYNC_REPLACE,    /* a new copy, over whatever is there */
    SYNC_UPDATE,     /* unwatched, night after night */
    SYNC_CATCH_UP,   /* what only the target holds is set aside */
    SYNC_BRING_BACK, /* rollback --with-data */
};

struct sync_facts {
    enum sync_kind kind;
    const char *source, *target; /* their paths */
    const char *role;            /* of the target in a migration, "card" or "drive"; otherwise NULL */
    bool is_image;               /* the target */
    enum kinship kinship;
    bool source_is_retired; /* its system has moved on to a disk other than the target */
    const char *loss;       /* a sentence on what the source has lost, and the target still has; or NULL */
    const struct sole_files *sole; /* of the target; NULL where they were not looked for */
    uint64_t dismissed;            /* the digest of the ones that the owner has given up */
    bool is_unattended;            /* a refusal is shown to every user */
    guard_set allowed;
};

int sync_admit(const struct sync_facts *facts);
