/* Turning a table into sectors, and putting them on a disk so that it appears at one stroke. */
#pragma once

#include "bootshift/base/extents.h"
#include "bootshift/disk/table.h"

struct patch {
    uint64_t offset;
    struct text bytes;
};

struct patches {
    struct patch *items;
    size_t count;
};

void patches_free(struct patches *patches);

/* Builds the table in memory and proves that it reads back as planned. Touches no disk. */
int table_render(const struct table *table, struct patches *out);
/* The table's sectors as they are in a file or disk, sector 0 first. */
int table_take_sectors(int fd, const char *name, const struct table *table, struct patches *out);
/* Names the first thing in which the tables differ, filesystems aside; NULL if there is none. */
char *table_difference(const struct table *first, const struct table *second);
/* The sectors that the table itself takes up, less the records of logical partitions. */
void table_add_own_sectors(const struct table *table, struct extents *out);

/* Sector 0 goes last: without it no loader or kernel sees a table. */
int table_write(const struct medium *medium, const struct patches *sectors);
/* Reads the table from the disk again, and faults unless it is sound and is `planned`. */
int table_confirm(const struct medium *medium, const struct table *planned);

/* Makes the kernel's partitions of this disk those of `table`; NULL for none. Behind a fence, kept ones
 * stay, and NULL changes nothing. */
int table_announce(const struct medium *medium, const struct table *table);
