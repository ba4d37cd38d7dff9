/* Making the board start from the card again. */
#pragma once

#include "bootshift/migration/catch_up.h"

struct rollback {
    struct pair *pair;
    bool with_data;
    struct catch_up catch_up;
    bool runs_from_drive;
};

/* Finds both disks and refuses what it must, writing nothing. `card_name` is --from, or NULL. */
int rollback_prepare(struct rollback *rollback, const char *card_name);
/* Appends the plan's sentences. */
void rollback_describe(const struct rollback *rollback, struct strings *lines);
/* A sentence on the data that the card will not have. Free it. */
char *rollback_data_left(const struct rollback *rollback);
int rollback_run(struct rollback *rollback);
void rollback_release(struct rollback *rollback);
