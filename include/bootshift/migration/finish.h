/* The end of a migration: the drive becomes an ordinary system, where the board can do without the card. */
#pragma once

#include "bootshift/migration/pair.h"
#include "bootshift/sync/sole_files.h"

enum card_use {
    CARD_GONE,
    CARD_SPARE,   /* attached, and the board does not start from it */
    CARD_MOUNTED, /* the same, but the system mounts one of its partitions */
    CARD_IN_USE,  /* the board starts from it while it is in, and could do without */
    CARD_NEEDED,
};

struct finish {
    struct pair *pair;
    enum card_use card_use;
    char *mount_point; /* of such a partition; or NULL */
    bool has_compared;
    struct sole_files only_on_card;
};

/* `card` is NULL for the running system's migration. Returns 1, or 0 if there is none. Writes nothing. */
int finish_prepare(struct finish *finish, const char *card);
/* Refuses while the board goes on starting from a card that it does not need. */
int finish_admit(const struct finish *finish);
/* The card keeps its record and its units: they tell whoever starts it that its data is old. */
int finish_run(struct finish *finish);
void finish_release(struct finish *finish);
