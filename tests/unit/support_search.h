/* A search of every state that a model board can reach, with the promises checked in each. */
#pragma once

#include "support_board_model.h"
#include "support_states.h"

/* Beyond migrate, catch-up, both rollbacks, boots, shutdowns and power cuts. All at once is a long search. */
enum mishap {
    WITH_CRASHES = 1 << 0, /* after each step */
    WITH_ABSENT_DISKS = 1 << 1,
    WITH_FAULTY_DISKS = 1 << 2, /* unreadable, or read-only */
    WITH_UPGRADES = 1 << 3,
    WITH_SECOND_MOVES = 1 << 4, /* switch, migrate again or elsewhere, clone --update and wipe */
    WITH_BAD_BOOTS = 1 << 5,    /* and good ones whose bookkeeping fails */
    WITH_FAILING_STEPS = 1 << 6,
    WITH_DAMAGED_RECORDS = 1 << 7,
    WITH_FILES = 1 << 8,
    WITH_HINDRANCES = 1 << 9, /* kexec, and a staged update */
    WITH_EVERYTHING = (1 << 10) - 1,
};

/* The state machine under test: decide(), or one that breaks a rule on purpose. */
typedef struct decision decider(const struct world *world, enum event event);

/* With `tells_story`, prints the events that lead to a broken promise. */
struct search_result search_states(const struct model_board *board, unsigned mishaps, decider *decide_with,
                                   bool tells_story);
