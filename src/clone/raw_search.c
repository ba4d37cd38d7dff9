/* Looking for the root's ID where there are no files: in a device tree, a boot image or U-Boot's settings. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/ids.h"
#include "bootshift/system/system.h"
#include "clone/steps.h"

#include <string.h>

#define AREA_LIMIT (128 * MIB) /* of a partition that a loader may read; a larger one holds data */
#define PIECE ((size_t)MIB)
#define ARGUMENT_LIMIT 128

static bool names_a_partition(const struct table *table, const char *data, size_t size)
{
    for (const char *at = data; (at = memmem(at, size - (size_t)(at - data), "root=", 5)); at += 5) {
        AUTO(id_uses_free) struct id_uses uses = {0};
        AUTO_FREE char *argument = xstrndup(at, (size_t)min_u64(ARGUMENT_LIMIT, size - (size_t)(at - data)));
        argument[strcspn(argument, " \t\r\n")] = '\0';
        ids_find(&(struct text){.data = argument, .size = strlen(argument)}, table, &uses);
        if (uses.count)
            return true;
    }
    return false;
}

/* Returns 1 if it is there. */
static int search_area(const struct clone *clone, uint64_t start, uint64_t size)
{
    AUTO_FREE char *piece = xalloc_aligned(PIECE + 4096);
    for (uint64_t done = 0; done < size && size <= AREA_LIMIT; done += PIECE) {
        size_t length = (size_t)min_u64(PIECE + 4096, size - done);
        TRY(with_remedy(medium_read(&clone->source, piece, length, start + done), RESCUE_REMEDY));
        if (names_a_partition(&clone->facts.source_table, piece, length))
            return 1;
        TRY(interrupt_check());
    }
    return 0;
}

int clone_search_raw_areas(const struct clone *clone)
{
    const struct table *table = &clone->facts.source_table;
    uint64_t first = table->disk_size;
    if (!clone->facts.chain.has_system || table->is_shared)
        return 0;
    FOR_EACH (partition, table) {
        first = min_u64(first, partition->start);
        if (!partition->extended && !*partition->fs.type &&
            TRY(search_area(clone, partition->start, partition->size)))
            return refuse("the copy cannot get IDs of its own: the root's is in partition %u, which has no "
                          "filesystem and cannot be edited",
                          partition->number);
    }
    /* A boot file overrides what the loader has saved or built in. */
    if (!chain_loader_names_root(&clone->facts.chain) && TRY(search_area(clone, 0, first)))
        return refuse("the copy cannot get IDs of its own: the root's is in the boot loader or its settings, "
                      "which cannot be edited");
    return 0;
}
