/* What `clone` and `migrate` share on the command line: options, the plan and the outcome. */
#pragma once

#include "bootshift/clone/clone.h"
#include "cli/command.h"
#include "cli/layout_view.h"

#define CLONE_SHARED_OPTIONS                                                                                 \
    ROOT_OPTION, LAYOUT_OPTIONS, {"no-grow", NULL, "keep root at its size", 0},                              \
        {"root-size", "SIZE", "make root this large, and leave the rest free", 0},                           \
        {"boot-size", "SIZE", "make the boot partition this large", 0},                                      \
        {"exclude", "PATTERN", "leave these files of root out, as rsync would", 0},                          \
        {"exclude-from", "FILE", "the same, for each line of this file", 0},                                 \
        {"label", "LABEL", "give the copy's root filesystem this label", 0},                                 \
        {"encrypt", NULL, "encrypt the copy's root with LUKS2", 0},                                          \
        {"unlock", "HOW", "console, ssh or card: how it gets its key at boot", 0}, KEY_FILE_OPTION,          \
        {"stop", "UNIT", "stop this service before the snapshot is taken", 0},                               \
    {                                                                                                        \
        "resume", NULL, "finish an interrupted copy, keeping what is right", 0                               \
    }

int clone_read_options(const struct invocation *call, struct clone_request *request);
/* False for an option that only a first copy takes. */
bool clone_option_suits_update(const char *name);
/* "/dev/sda, Samsung T7, serial S123, 465.8 GiB" */
char *medium_describe(const struct medium *medium);
/* "mbr: 1 vfat bootfs 512.0 MiB, 2 ext4 rootfs 7.5 GiB" */
char *table_describe(const struct table *split);
void medium_json(json_object *parent, const char *key, const struct medium *medium);

void clone_show_plan(const struct clone *clone, json_object *result);
void clone_show_outcome(const struct clone *clone);
/* Sets the outcome's JSON members and the state of the disks, however far the job got. Returns the status to
 * exit with. */
int clone_conclude(struct invocation *call, const struct clone *clone, int status);
