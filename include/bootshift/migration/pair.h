/* The two disks of a migration, open, with what has been observed of them. */
#pragma once

#include "bootshift/base/error.h"
#include "bootshift/board/firmware.h"
#include "bootshift/migration/system_disk.h"

/* What the caller asks for. */
struct pair_request {
    const struct settings *settings;
    struct notes *notes;
    const struct medium *left_out; /* counts as absent: a target that is about to be erased */
    bool is_unattended;            /* a refusal goes into the login message, which every user sees */
};

/* What has been observed. */
struct pair_facts {
    struct board board;
    struct record record;                 /* merged; its state is the last one decided */
    bool is_new;                          /* `record` is a new migration's, and is not read from the disks */
    struct system_disk disks[SIDE_COUNT]; /* closed where absent */
    struct system_disk boot_disk;         /* see struct record */
    bool runs_here;                       /* this machine runs from one of them */
    struct world world;
    char hindrance[400]; /* why the world is hindered, as sentences */
};

/* What has been worked out before the first write. */
struct pair_plan {
    struct firmware_change *firmware;
    struct strings card_files;
    const char *no_trial_because;
    struct table *projected; /* for pair_destination() */
    struct mapping *mapping; /* the same */
};

/* What the last run has done, and left to do. */
struct pair_outcome {
    struct decision decision;
    bool has_unsaved[SIDE_COUNT]; /* the record has changed, apart from its state, since that copy */
    bool has_armed;               /* the firmware has confirmed a one-shot boot to this process */
    bool has_failure;
    struct error failure; /* its first */
};

struct pair {
    struct pair_request request;
    struct pair_facts facts;
    struct pair_plan plan;
    struct pair_outcome outcome;
};

struct pair *pair_new(const struct settings *settings, struct notes *notes);
/* Flushes and closes the disks. */
int pair_close(struct pair *pair);
void pair_free(struct pair **pair);
/* The disk whose boot files may name the drive. */
struct system_disk *pair_loader(struct pair *pair);
/* How the files of `from` are to name that side. It is valid until the next call. */
struct retarget pair_destination(const struct pair *pair, const struct system_disk *from, enum side side);
/* Lets those boot files be understood while they name another disk. */
int pair_mark_loader(struct pair *pair);
