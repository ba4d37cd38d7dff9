/* Rockchip's loaders keep a board's MAC address, serial number and keys on its disk, outside any partition.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "clone/steps.h"

#include <string.h>

static const struct {
    const char *tag;
    uint64_t start, size;
} stores[] = {
    {"DVKR", UINT64_C(7168) * 512, 256 * KIB}, /* vendor storage: four copies of 64 KiB */
    {"SSKR", UINT64_C(8192) * 512, 4 * MIB},   /* secure storage: up to U-Boot's place */
};

static int find_stores(const struct medium *medium, struct extents *out)
{
    for (size_t i = 0; i < COUNT_OF(stores) && medium->fd >= 0; i++) {
        char tag[4];
        if (stores[i].start + stores[i].size > medium->size)
            continue;
        TRY(medium_read(medium, tag, sizeof(tag), stores[i].start));
        if (memcmp(tag, stores[i].tag, sizeof(tag)) == 0)
            extents_add(out, stores[i].start, stores[i].size);
    }
    return 0;
}

int clone_find_board_keys(struct clone *clone)
{
    TRY(find_stores(clone_loader_disk(clone), &clone->plan.input.source_keys));
    return find_stores(&clone->target, &clone->plan.input.target_keys);
}
