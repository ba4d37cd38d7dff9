/* A drive's health, for `status`. */
#pragma once

#include "bootshift/probe/drive.h"
#include "cli/command.h"

/* Sets the member "health" of `entry`, appends a sentence to `lines`, and warns. `log` may be NULL. */
void health_show(struct invocation *call, const struct drive *drive, const struct strings *log,
                 json_object *entry, struct strings *lines);
