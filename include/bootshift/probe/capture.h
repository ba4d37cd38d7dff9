/* Saving what bootshift reads of /proc and /sys, so that --sysroot can replay it elsewhere. */
#pragma once

#include "bootshift/base/text.h"

/* In the state directory: the plan of the last migration, kept for a capture. */
#define LAST_PLAN_NAME "last-migration.json"

/* {0} is none. */
struct captured_files {
    struct captured_file {
        char *path;
        struct text content;
    } * items;
    size_t count;
};

/* Returns its empty content, which is valid until the next addition. */
struct text *captured_file_add(struct captured_files *files, const char *path);
void captured_files_free(struct captured_files *files);

/*
 * A gzipped tar of listed attributes only, none of them a serial number; of each drive's health; and of the
 * further files. `asks_bridges` is as for drive_health_read().
 */
int capture_save(const char *path, bool asks_bridges, const struct captured_files *further);
