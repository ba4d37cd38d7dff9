/* One process of bootshift on a model board: what observe.c and apply.c do, with a crash or a failure at each
 * step. */
#pragma once

#include "support_search.h"

#define NEW_ID 9 /* until model_normalise() */
#define BOTH ((struct attachment){{0, ACCESS_WRITABLE, ACCESS_WRITABLE}})

struct search {
    struct states states;
    const struct model_board *board;
    unsigned mishaps;
    decider *decide;
    unsigned steps_to_failure; /* 0 once it has struck, or where none is to */
    bool failure_takes_effect;
};

struct session {
    struct search *search;
    struct model *model;
    struct attachment attached;
    bool is_new;
    struct state state; /* merged, and then the last one decided */
    struct world world;
    struct decision decision;
};

void promise(struct search *search, bool holds, const char *words);
void reach(struct search *search, struct model model);
void crash(struct search *search, struct model model);
bool has_both(const struct model *model, struct attachment attached);
/* Whether the running system has a record that leads to the other disk. */
bool has_record(const struct model *model);
void erase_drive(struct model *model);

struct session session_open(struct search *search, struct model *model, struct attachment attached);
/* For a migration that begins with that state. */
struct session session_new(struct search *search, struct model *model, const struct state *state);
/* Returns whether it reached its goal. */
bool session_run(struct session *session, enum event event);
