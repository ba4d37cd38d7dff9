/* The state machine's objections to a command, in words. */
#pragma once

#include "bootshift/migration/admit.h"
#include "bootshift/migration/pair.h"

/* Refuses with the first objection that --allow does not override. */
int require_admitted(const struct pair *pair, objection_set objections);
