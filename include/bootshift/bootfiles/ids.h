/* A disk's IDs in a file of any format, whatever the key that they are given under. */
#pragma once

#include "bootshift/bootfiles/reference.h"

struct id_use {
    struct span span;
    enum form form;       /* FORM_NONE: the ID of the disk itself */
    unsigned partition;   /* 0 with FORM_NONE */
    bool is_of_container; /* the UUID of its LUKS header, and not of the filesystem inside */
};

struct id_uses {
    struct id_use *items; /* in the text's order */
    size_t count;
};

/*
 * Comments do not count, nor do paths other than those of devices. A label counts only after a word that
 * makes it one, such as LABEL=.
 */
void ids_find(const struct text *text, const struct table *table, struct id_uses *out);
void id_uses_free(struct id_uses *uses);

/*
 * Puts the IDs of `to` in place of those of `from`, except for partition `kept`. Returns how many changed.
 * Refuses a disk ID that a script builds a PARTUUID from, where the kind of table changes.
 */
int ids_replace(struct text *text, const struct table *from, const struct table *to, unsigned kept);
