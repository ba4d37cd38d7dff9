/* Finding the manifest's nodes by their inodes on the target. */
#include "copy/files/manifest.h"

#include <stdlib.h>

static uint64_t id_at(const struct lookup *nodes, size_t index)
{
    return ((const struct node *)lookup_at(nodes, index))->id;
}

static int compare_ids(const void *a, const void *b, void *nodes)
{
    uint64_t first = id_at(nodes, *(const uint32_t *)a), second = id_at(nodes, *(const uint32_t *)b);
    return (first > second) - (first < second);
}

struct node_index node_index_new(const struct lookup *nodes)
{
    struct node_index index = {nodes, xalloc((nodes->count + 1) * sizeof(*index.order))};
    for (uint32_t i = 0; i < nodes->count; i++)
        index.order[i] = i;
    qsort_r(index.order, nodes->count, sizeof(*index.order), compare_ids, (void *)nodes);
    return index;
}

struct node *node_index_find(const struct node_index *index, uint64_t id)
{
    size_t low = 0;
    for (size_t high = index->nodes->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (id_at(index->nodes, index->order[middle]) < id)
            low = middle + 1;
        else
            high = middle;
    }
    struct node *node = low < index->nodes->count ? lookup_at(index->nodes, index->order[low]) : NULL;
    return node && node->id == id ? node : NULL;
}

void node_index_free(struct node_index *index)
{
    free_pointer(&index->order);
}

void nodes_number(const struct lookup *nodes, struct extents *ids)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (id_at(nodes, i))
            extents_add(ids, id_at(nodes, i), 1);
}
