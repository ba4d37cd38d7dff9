/* Levelling a FAT, file by file. It has no stamp, so a list of its files is kept on another partition. */
#pragma once

#include "bootshift/clone/level.h"

int fat_stamp(const struct medium *medium, const struct table *table, struct volumes *volumes,
              unsigned number);
/* With `due`, it only adds up what differs. */
int fat_level(struct level *level, struct level_partition *partition, uint64_t *due);

/* A free path for that file under level->aside, whose directory it makes. Only root can enter those. */
int level_find_aside(const struct level *level, struct volume *volume, const char *path, char **aside);
