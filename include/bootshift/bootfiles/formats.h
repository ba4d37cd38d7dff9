/*
 * The parsers: text in, places in that text out. Whoever edits replaces those bytes and keeps all others.
 * All of them take CRLF, a BOM, tabs, quotes, comments and a missing final newline.
 */
#pragma once

#include "bootshift/bootfiles/findings.h"

#define BOOT_FILE_LIMIT ((size_t)1024 * 1024)

void mentions_find(enum format format, const struct text *text, struct mentions *out);
void mentions_free(struct mentions *mentions);

void argument_lists_find(enum format format, const struct text *text, struct argument_lists *out);
void argument_lists_free(struct argument_lists *lists);

/* The last value of `name` in the list: "" for a bare word, NULL if it is absent. Free it. */
char *arguments_get(const struct text *text, struct span list, const char *name);
/* Replaces or appends. A NULL value removes the argument, and "" makes it a bare word. */
void arguments_set(struct text *text, struct span list, const char *name, const char *value);

/* For FORMAT_ENV and FORMAT_SHELL. The last value, without quotes, or NULL. Free it. */
char *env_get(enum format format, const struct text *text, const char *name);
/* Replaces in place or appends a line. A NULL value removes the line. */
void env_set(enum format format, struct text *text, const char *name, const char *value);

void assignments_find(enum format format, const struct text *text, struct assignments *out);
void assignments_free(struct assignments *assignments);
/* The last components of the paths that a script uses, with its variables filled in. */
void script_file_names(const struct text *text, struct strings *names);

/* Takes the next argument off a kernel command line. */
bool next_argument(const struct text *text, struct span *rest, struct span *whole, struct span *name,
                   struct span *value);

struct fstab_entry {
    struct span source, mount_point, type, options;
};

/* The entry on the line that starts at `start`, such as a mention's. */
struct fstab_entry fstab_entry_at(const struct text *text, size_t start);
struct crypttab_entry {
    struct span line, name, key;
};

/* The entry whose device is at `source`, such as a mention's. */
struct crypttab_entry crypttab_entry_around(const struct text *text, struct span source);
/* Without quotes, octal escapes or a trailing slash. */
char *fstab_path(const struct text *text, struct span field);
/* The value of name=value among comma-separated options: "" for a bare word, NULL if absent. */
char *option_find(const char *options, const char *name);

/* What one entry of a menu loads. */
struct menu_entry {
    struct span kernel, initramfs;
};

struct menu_entry extlinux_default_entry(const struct text *text);
void extlinux_includes(const struct text *text, struct strings *paths);
struct menu_entry grub_first_entry(const struct text *text);
struct menu_entry bls_entry(const struct text *text);
