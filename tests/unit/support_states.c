#include "support_states.h"

#include "bootshift/base/memory.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define STATE_COUNT_LIMIT ((size_t)1 << 23)

void require(struct states *states, bool holds, const char *promise)
{
    if (!holds && !states->broken_promise)
        states->broken_promise = promise;
}

static uint32_t *slot_of(const struct states *states, const void *state, size_t size)
{
    size_t mask = states->slot_count - 1, slot = XXH3_64bits(state, size) & mask;
    while (states->slots[slot] && memcmp(states->items[states->slots[slot] - 1].bytes, state, size) != 0)
        slot = (slot + 1) & mask;
    return &states->slots[slot];
}

static void grow(struct states *states, size_t size)
{
    free(states->slots);
    states->slot_count = states->slot_count ? 4 * states->slot_count : 1024;
    states->slots = xalloc(states->slot_count * sizeof(*states->slots));
    for (size_t i = 0; i < states->count; i++)
        *slot_of(states, states->items[i].bytes, size) = (uint32_t)i + 1;
}

void states_add(struct states *states, const void *state, size_t size)
{
    assert(size <= STATE_SIZE_LIMIT);
    if (states->is_probing)
        return;
    if (states->count >= states->slot_count / 2)
        grow(states, size);
    uint32_t *slot = slot_of(states, state, size);
    if (*slot)
        return;
    require(states, states->count < STATE_COUNT_LIMIT, "the states are finite");
    struct node *node = LIST_APPEND(states);
    *node = states->from;
    memcpy(node->bytes, state, size);
    *slot = (uint32_t)states->count;
}

static void tell_story(const struct states *states, const struct node *node, void (*print)(const void *state))
{
    if (!node->event)
        return;
    tell_story(states, &states->items[node->parent], print);
    printf("#   %s (%s)", node->event, node->circumstances);
    printf(node->failing_step ? ", where step %u fails\n" : "\n", node->failing_step);
    if (node != &states->from)
        print(node->bytes);
}

void states_tell(const struct states *states, void (*print)(const void *state))
{
    printf(": not true that %s, after:\n", states->broken_promise);
    tell_story(states, &states->from, print);
}

struct search_result states_finish(struct states *states)
{
    free(states->items);
    free(states->slots);
    return (struct search_result){states->count, states->broken_promise};
}
