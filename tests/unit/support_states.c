#include "support_states.h"

#include "bootshift/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define SLOT_COUNT ((size_t)1 << 21)

/* Each disk present, absent, unreadable or read-only. The first has both. */
const struct attachment attachments[ATTACHMENT_COUNT] = {
    {{0, ACCESS_WRITABLE, ACCESS_WRITABLE}},   {{0, ACCESS_WRITABLE, ACCESS_ABSENT}},
    {{0, ACCESS_ABSENT, ACCESS_WRITABLE}},     {{0, ACCESS_WRITABLE, ACCESS_UNREADABLE}},
    {{0, ACCESS_UNREADABLE, ACCESS_WRITABLE}}, {{0, ACCESS_WRITABLE, ACCESS_READ_ONLY}},
    {{0, ACCESS_READ_ONLY, ACCESS_WRITABLE}},
};

struct search search_new(const struct model_board *board, decider *decide_with)
{
    return (struct search){
        .board = board, .decide = decide_with, .slots = xalloc(SLOT_COUNT * sizeof(uint32_t))};
}

void search_free(struct search *search)
{
    free(search->items);
    free(search->slots);
}

void require(struct search *search, bool holds, const char *promise)
{
    if (!holds && !search->broken_promise)
        search->broken_promise = promise;
}

void reach(struct search *search, struct model model)
{
    if (search->is_probing)
        return;
    model_normalise(&model);
    size_t slot = XXH3_64bits(&model, sizeof(model)) % SLOT_COUNT;
    for (; search->slots[slot]; slot = (slot + 1) % SLOT_COUNT)
        if (memcmp(&search->items[search->slots[slot] - 1].model, &model, sizeof(model)) == 0)
            return;
    require(search, search->count < SLOT_COUNT / 2, "the states are finite");
    struct node *node = LIST_APPEND(search);
    *node = search->from;
    node->model = model;
    search->slots[slot] = (uint32_t)search->count;
}

static void tell_event(const struct node *node)
{
    static const char *const words[] = {"absent", "unreadable", "without a system", "read-only", "in"};
    const enum access *access = attachments[node->attachment].access;
    printf("#   %s (card %s, drive %s)\n", node->event, words[access[SIDE_CARD]], words[access[SIDE_DRIVE]]);
}

static void tell_story(const struct search *search, const struct node *node)
{
    const struct model *model = &node->model;
    if (!node->event)
        return;
    tell_story(search, &search->items[node->parent]);
    tell_event(node);
    printf("#     running %d, wanted %d%s, shaken %d, kernels %d/%d, modules %d/%d, effects ", model->running,
           model->wanted, model->may_also_start ? " or the other" : "", model->is_shaken, model->kernel[1],
           model->kernel[2], model->modules[1], model->modules[2]);
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        if (model->has[effect])
            printf("%d ", effect);
    for (const struct model_record *record = model->records + 1; record < model->records + SIDE_COUNT;
         record++)
        printf("| id %d goal %d%s%s%s ", record->id, record->goal, record->behind ? " behind" : "",
               record->settled ? " settled" : "", record->expects_drive ? " expecting" : "");
    printf("\n");
}

void tell_broken_promise(const struct search *search)
{
    printf("# %s: not true that %s, after:\n", search->board->name, search->broken_promise);
    tell_story(search, &search->items[search->from.parent]);
    tell_event(&search->from);
}
