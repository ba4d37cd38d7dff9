/* What the parsers find in a text. */
#pragma once

#include "bootshift/bootfiles/scan.h"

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
    FORMAT_UNKNOWN,    /* has no parser */
    FORMAT_COUNT,
};

enum role {
    ROLE_ROOT,
    ROLE_RESUME,
    ROLE_MOUNT, /* an fstab line other than the root's */
    ROLE_IMAGE, /* where an appliance's initramfs finds the system's image or its boot files */
    ROLE_DATA,  /* where an appliance keeps its data */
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
    unsigned mapped;  /* the encrypted partition that a /dev/mapper/NAME means, once crypttab has told */
};

struct mentions {
    struct mention *items; /* in the text's order */
    size_t count;
};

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

/* A variable of an environment file or a script. A quoted value comes without its quotes. */
struct assignment {
    struct span line, name, value;
    bool dormant;
};

struct assignments {
    struct assignment *items;
    size_t count;
};
