/*
 * The parsers: text in, places in that text out. Whoever edits replaces those bytes and keeps all others.
 * All of them take CRLF, a BOM, tabs, quotes, comments and a missing final newline.
 */
#pragma once

#include "bootshift/base/text.h"

#define BOOT_FILE_LIMIT ((size_t)1024 * 1024)

enum format {
    FORMAT_FSTAB,
    FORMAT_CRYPTTAB,
    FORMAT_CMDLINE,    /* cmdline.txt, /etc/kernel/cmdline */
    FORMAT_CONFIG_TXT, /* names no partition itself */
    FORMAT_EXTLINUX,
    FORMAT_BLS,        /* loader/entries/NAME.conf */
    FORMAT_GRUB,       /* grub.cfg */
    FORMAT_ENV,        /* armbianEnv.txt and its relatives: the value is the rest of the line */
    FORMAT_SHELL,      /* /etc/default/u-boot, the initramfs's settings: NAME="value" */
    FORMAT_SCRIPT,     /* boot.ini, boot.cmd, and the text inside boot.scr */
    FORMAT_CLOUD_INIT, /* fs_label */
    FORMAT_COUNT,
};

struct span {
    size_t start, length;
};

enum role {
    ROLE_ROOT,
    ROLE_RESUME,
    ROLE_MOUNT, /* an fstab line other than the root's */
    ROLE_OTHER,
};

enum spelling {
    SPELLING_PLAIN,      /* UUID=x, LABEL="a b", /dev/sda1 */
    SPELLING_FSTAB,      /* the same, with \040 for a space */
    SPELLING_BARE_UUID,  /* the UUID alone */
    SPELLING_BARE_LABEL, /* the label alone */
};

/* A place where a file names a partition. */
struct mention {
    struct span span;
    enum role role;
    enum spelling spelling;
    bool dormant;     /* an ordinary boot does not use it: a spare menu entry, an overridden setting */
    struct span name; /* the variable that is set to it, if any */
};

struct mentions {
    struct mention *items; /* in the text's order */
    size_t count;
};

void mentions_find(enum format format, const struct text *text, struct mentions *out);
void mentions_free(struct mentions *mentions);

/* A list of kernel arguments inside a file. */
struct argument_list {
    struct span span;
    struct span name; /* the variable that holds it, if any */
    bool dormant;
};

struct argument_lists {
    struct argument_list *items;
    size_t count;
};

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

/* `key` is all before the value: "usb_max_current_enable", "dtparam=pciex1_gen". The last one, or NULL. */
char *config_txt_get(const struct text *text, const char *key);
/* Replaces an unconditional line, or appends one where no filter applies. A NULL value removes it. */
void config_txt_set(struct text *text, const char *key, const char *value);
