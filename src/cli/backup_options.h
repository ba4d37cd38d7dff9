/* The options that a backup remembers, so that every later run does what the first was asked to. */
#pragma once

#include "bootshift/sync/lineage.h"
#include "bootshift/upkeep/backup_list.h"
#include "cli/command.h"

/* Those on the command line replace the remembered ones of the same name. Returns the name of one that has
 * changed and that only a first copy takes, or NULL. */
const char *backup_options_merge(const struct invocation *call, const struct lineage *source,
                                 struct backup *backup);
/* Refuses those with which a timer's run could not get its key. */
int backup_options_check_unattended(const struct backup *backup);
/* Makes the call look as if a first copy, or an update, had been asked for with them. */
int backup_options_replay(const struct backup *backup, const struct lineage *source, bool is_update,
                          struct invocation *call);
void backup_options_drop_encryption(struct invocation *call);
