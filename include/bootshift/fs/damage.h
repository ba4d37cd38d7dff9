/* A disk that has lost its table or a superblock looks empty. This tells it from one that is. */
#pragma once

#include "bootshift/disk/table_write.h"
#include "bootshift/fs/view.h"

/* {0} is none. */
struct damage {
    struct text words; /* clauses: "it has lost its partition table, but ..." */
    bool lost_table, lost_boot_partition;
    struct patches mends; /* from the backups; empty where there are none */
};

/* Writes nothing, and leaves the last error alone. Returns whether there is any. */
bool damage_find(const struct medium *medium, struct damage *out);
/* By a table that has been read with its filesystems, which spares a second look. */
bool damage_is_ruled_out(const struct table *table);
void damage_free(struct damage *damage);

/* These name the way out. */
int damage_refusal(const struct medium *medium, const struct damage *damage);
void damage_note(const struct medium *medium, const struct damage *damage, enum note_level level,
                 struct notes *notes);
/* For a disk on which no table or no system was found: refuses a damaged or compressed one, and returns 0 for
 * any other. */
int damage_refuse(const struct medium *medium);
/* `content` says what the disk holds. The result, to be freed, adds any damage to that. */
char *damage_describe(const struct medium *medium, const struct table *table, const char *content);

/* The disk as it is with those mends, for reading. It must outlive the view, and is never written to. */
int damage_open_mended(const struct medium *medium, const struct damage *damage, struct view *out);
