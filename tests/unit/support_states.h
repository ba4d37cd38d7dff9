/* The states that a search has reached, each with the event that first led to it. */
#pragma once

#include "support_search.h"

#define ATTACHMENT_COUNT 7
extern const struct attachment attachments[ATTACHMENT_COUNT];

struct node {
    struct model model;
    uint32_t parent;
    const char *event;
    uint8_t attachment;
};

struct search {
    const struct model_board *board;
    decider *decide;
    struct node *items;
    size_t count;
    uint32_t *slots;  /* indexes from 1, by hash */
    struct node from; /* how the state at hand is being left */
    bool is_probing;  /* trying a command, without following its crashes */
    const char *broken_promise;
};

struct search search_new(const struct model_board *board, decider *decide_with);
void search_free(struct search *search);
void require(struct search *search, bool holds, const char *promise);
/* Adds the state, unless it has been reached before. */
void reach(struct search *search, struct model model);
void tell_broken_promise(const struct search *search);
