/* How a volume is found again. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/disk/table.h"

/* {0} is none. */
struct volume_name {
    unsigned partition; /* in the table at hand; a stored one is looked up anew */
    char partuuid[40], type[32], uuid[48];
    char subvolume[256]; /* the root's, or a branch's */
};

struct volume_name volume_name_of(const struct partition *partition);
/* By its filesystem, which outlasts a new table, or else by its partition, which outlasts mkfs. */
bool volume_names_match(const struct volume_name *a, const struct volume_name *b, bool by_partition);
/* Brings it up to date with the table, and returns whether it is there. A NULL table leaves it as it is. */
bool volume_name_locate(struct volume_name *name, const struct table *table);
void volume_name_print(const struct volume_name *name, json_object *object);
struct volume_name volume_name_parse(json_object *object);
