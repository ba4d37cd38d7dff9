/*
 * A shared drive holds a system beside partitions that are kept. The system's own are known by their UUIDs:
 * the root's ends in a hash of its beginning and of the disk's ID, and the others' follow from the root's. So
 * every command knows them from table_read() alone, before it has mounted anything.
 */
#pragma once

#include "bootshift/disk/table.h"

#define SHARE_LIMIT 8 /* of own partitions */

/* These make such UUIDs: the root's from any, and those of the others, which count from 1, from that. */
void share_name_root(const char *disk_id, struct fs_identity *root);
void share_name_other(const char *root_uuid, unsigned index, bool is_short, struct fs_identity *other);

/* Pure. The partitions whose places are among those ranges become the own ones, and the rest are kept. */
void share_divide(struct table *table, const struct fence *own);
/* Divides a whole table if the UUIDs say so. */
void share_recognise(const struct medium *medium, struct table *table);
/* The same by what a record says of the root, which may have lost its UUID since. */
void share_recall(struct table *table, unsigned root, const char *root_uuid);
/* NULL if the drive is not shared, or the root has lost its UUID. */
const struct partition *share_root(const struct table *table);

/* Puts up the fence, or widens it, around the own partitions. */
void share_fence(struct medium *medium, const struct table *table);
/* Reads the table, and where partitions are kept, puts up the fence and finds the place for a mark. */
int share_enter(struct medium *medium, struct table *out);
