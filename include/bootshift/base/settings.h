/* The options that every command takes. Set once by the command line, then read anywhere. */
#pragma once

#include "bootshift/base/text.h"

#define DEFAULT_STATE_DIR "/var/lib/bootshift"

struct settings {
    bool dry_run;
    const char *board;      /* --board; NULL to detect */
    const char *sysroot;    /* --sysroot; NULL for this machine */
    const char *state_dir;  /* never NULL */
    struct strings allowed; /* --allow */
};

extern struct settings settings;

/* What --allow takes, separated by ", ". */
#define GUARD_NAMES                                                                                          \
    "firmware-update, missing-init, missing-modules, newer-target, no-card, root-only-source, shared-id, "   \
    "still-needed, unchecked-trim, unseen-loader"

/* Passes a refusal on, naming its override, unless --allow gave that name: TRY(guard("x", refuse(...))). */
int guard(const char *name, int refusal);

int require_root(const char *purpose);
