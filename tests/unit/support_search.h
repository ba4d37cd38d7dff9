/* A search of every state that a model board can reach, with the promises checked in each. */
#pragma once

#include "support_board_model.h"

/* The state machine under test: decide(), or one that breaks a rule on purpose. */
typedef struct decision decider(const struct world *world, enum event event);

struct search_result {
    size_t states;
    const char *broken_promise; /* NULL if none was */
};

/* With `tells_story`, prints the events that lead to a broken promise. */
struct search_result search_states(const struct model_board *board, decider *decide_with, bool tells_story);
