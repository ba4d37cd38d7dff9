/* What the commands that change which disk starts share on the command line. */
#pragma once

#include "bootshift/migration/catch_up.h"
#include "cli/command.h"

/* All of `rollback`, which `switch` is too when it names the card. */
int rollback_command(struct invocation *call, const char *card_name, bool with_data);
void catch_up_show_outcome(const struct catch_up *catch_up, json_object *result);
void show_next_steps(const struct strings *steps, json_object *result);
