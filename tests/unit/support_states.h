/* The states that a search has reached, each with the event that first led to it. A state is plain bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STATE_SIZE_LIMIT 88

struct node {
    uint8_t bytes[STATE_SIZE_LIMIT];
    const char *event, *circumstances;
    uint32_t parent;
    uint8_t failing_step; /* counted from 1 */
};

struct states {
    struct node *items;
    size_t count;
    uint32_t *slots; /* indexes from 1, by hash */
    size_t slot_count;
    struct node from; /* how the state at hand is being left */
    bool is_probing;  /* trying something out, without keeping the states on the way */
    const char *broken_promise;
};

struct search_result {
    size_t states;
    const char *broken_promise; /* NULL if none was */
};

void require(struct states *states, bool holds, const char *promise);
/* Adds the state, unless it has been reached before. */
void states_add(struct states *states, const void *state, size_t size);
/* Prints the events that led to the broken promise. */
void states_tell(const struct states *states, void (*print)(const void *state));
/* Frees them. */
struct search_result states_finish(struct states *states);
