/* The listed backups, in words and in JSON. */
#pragma once

#include "bootshift/upkeep/backup_list.h"
#include "cli/command.h"

void backup_json(const struct backup *backup, json_object *object);
/* For `status`: a line each, and a warning for each that has failed or is overdue. */
void backups_show(struct invocation *call);
