/* The options that choose a copy's layout, and what the plan says of it. */
#pragma once

#include "bootshift/clone/clone.h"
#include "cli/command.h"

#define LAYOUT_OPTIONS                                                                                       \
    {"skip", "N", "leave this partition off the copy; may be repeated", 0},                                  \
        {"grow", "N", "give the new space to this partition", 0},                                            \
        {"data", "DIR", "make the rest of the drive a partition for this directory", 0},                     \
    {                                                                                                        \
        "fs", "TYPE", "ext4 or btrfs: the copy's root filesystem", 0                                         \
    }

int layout_read_options(const struct invocation *call, struct plan_options *options);
void layout_show_plan(const struct clone *clone, json_object *plan);
