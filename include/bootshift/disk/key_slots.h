/* The key slots of two LUKS headers that are copies of each other. None of this needs a key. */
#pragma once

#include "bootshift/disk/table.h"

enum slots_relation {
    SLOTS_UNRELATED, /* the two do not share a volume key */
    SLOTS_SAME,
    SLOTS_CHANGED,  /* a passphrase has been added, changed or removed */
    SLOTS_ERASED,   /* the source has none left */
    SLOTS_CONFLICT, /* one that both have differs, and so is damaged on one of them */
};

/* Returns how many of them open the data. */
int key_slots_count(const struct medium *medium, const struct partition *partition);
/* Returns an enum slots_relation. Either partition may be NULL. */
int key_slots_compare(const struct medium *source, const struct partition *from, const struct medium *target,
                      const struct partition *to);
/* Gives `to` the slots of `from`, and keeps its UUID. The target need not be open for writing. */
int key_slots_copy(const struct medium *source, const struct partition *from, const struct medium *target,
                   const struct partition *to);
