/* The one reader of Raspberry Pi firmware's config.txt and autoboot.txt: includes, filters and dtparam lists.
 */
#pragma once

#include "bootshift/bootfiles/scan.h"

/* The filters in force at a line. As a view of the file: what is true of the board and of this boot. */
struct config_filter {
    char model[16];          /* "pi4", "cm5"; empty for any */
    char other[64];          /* one that no file can answer: "gpio4=1" */
    unsigned boot_partition; /* 0 for any */
    bool tryboot, none;
};

struct config_setting {
    char *key;               /* "kernel". Each parameter of a list is a setting: "dtparam=pciex1_gen" */
    char *value;             /* "on" for a parameter without one */
    char *file;              /* "/config.txt" */
    struct span line, whole; /* in that file; `whole` is the parameter, or else the line */
    struct config_filter filter;
};

struct config {
    struct config_setting *items; /* in the firmware's order */
    size_t count;
};

/* Appends the file's content, if it is there. */
typedef int config_loader(void *context, const char *path, struct text *out);

/* Refuses an include loop, and more settings or files than any real card has. */
int config_read(const char *path, config_loader *load, void *context, struct config *out);
void config_free(struct config *config);

bool config_applies(const struct config_filter *filter, const struct config_filter *view);
/* The value that wins in that view, or NULL. */
const char *config_get(const struct config *config, const struct config_filter *view, const char *key);

/* Takes a setting out of its file's text, and leaves the rest of a list. Earlier settings stay in place. */
void config_remove(struct text *text, const struct config_setting *setting);
/* Appends a line where no filter applies. `config` was read from this text. */
void config_append(struct text *text, const struct config *config, const char *line);
