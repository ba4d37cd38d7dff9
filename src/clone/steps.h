/* The steps of a clone that its files share. */
#pragma once

#include "bootshift/clone/clone.h"

int clone_gather_facts(struct clone *clone);
int clone_apply_excludes(struct clone *clone);
int clone_check_target(struct clone *clone);
int clone_mark_unfinished(const struct clone *clone);
int clone_find_board_keys(struct clone *clone);
int clone_survey_boot_chain(struct clone *clone);
int clone_edit_boot_files(struct clone *clone, struct volumes *copy);
int clone_check_boot_chain(struct clone *clone);
