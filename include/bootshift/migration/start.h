/* Starting a migration: what `migrate` and `switch` share. */
#pragma once

#include "bootshift/migration/pair.h"

/* What a new migration has to know of the one that its source is part of. {0} is none. */
struct succession {
    struct record earlier;
    enum side side;                 /* the source's, in that one; SIDE_NEITHER without one */
    struct recorded_disk boot_disk; /* the card that starts the source, where the source is a drive */
    bool retires;                   /* the source's switch to another drive is to be undone first */
    struct strings plan;
};

/* `source` is NULL for the running system. Refuses a card whose own root could not start its kernel. */
int succession_find(const struct settings *settings, const char *source, struct succession *out);
/* `left_out`, which may be NULL, is about to be erased. No files of the source may be open for writing. */
int succession_retire(const struct succession *succession, const struct settings *settings,
                      const char *source, const struct medium *left_out, struct notes *notes);
void succession_free(struct succession *succession);

/*
 * Makes the record of a new migration between the pair's disks. The board and `runs_here` are set, and the
 * card is loaded; the drive needs only its table. Every refusal comes from here, and nothing is written.
 */
int start_arrange(struct pair *pair, const struct succession *succession, enum boot_mode mode,
                  bool catches_up);
/* Appends the plan's sentences: the switch, and the trial or why there is none. */
void start_describe(struct pair *pair, struct strings *lines);
/* With both disks loaded: makes the switch, or takes back what was made of it. */
int start_run(struct pair *pair);
/* Takes back what a failed start has done, and returns that failure. */
int start_give_up(struct pair *pair);
/* Appends what the user does next, as sentences. */
void start_next_steps(const struct pair *pair, bool reboots, struct strings *lines);
/* Sets the member "switch" of `result`. */
void start_json(const struct pair *pair, json_object *result);
/* Whether a plain reboot of this machine then starts the drive. */
bool start_takes_reboot(const struct pair *pair);

/* Once a move between two drives has ended, it goes on as one between the card and the drive that won. */
int start_hand_over(struct pair *pair);
