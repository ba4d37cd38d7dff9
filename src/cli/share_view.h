/* What a plan says of a drive whose partitions are kept. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/clone/clone.h"

/* Lists the table's kept partitions, and with `erases` its own as erased: as text, and as members of
 * `parent`. */
void share_show(const struct table *table, bool erases, json_object *parent);
/* The same for a clone's target, and what stays on its source. */
void share_show_plan(const struct clone *clone, json_object *plan);
