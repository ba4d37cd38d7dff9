/* The boot loader that lies outside the partitions: the source's, or for a shared drive its card's. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "clone/steps.h"

#include <string.h>

const struct medium *clone_loader_disk(const struct clone *clone)
{
    return clone->plan.input.card ? &clone->card : &clone->source;
}

int clone_find_card(struct clone *clone)
{
    struct plan_input *input = &clone->plan.input;
    const struct clone_request *request = &clone->request;
    /* With the drive's IDs the copy takes the drive's place, and a shared target takes no loader. */
    if (!input->source->is_shared || !request->find_card || clone_keeps_ids(clone) ||
        clone->target.fence.is_up)
        return 0;
    TRY(request->find_card(request->card_context, clone));
    if (clone->card.fd < 0)
        return 0;
    clone->facts.unlike_card_because =
        plan_why_unlike_card(input, &clone->facts.card, request->update ? &clone->facts.target_table : NULL);
    input->card = clone->facts.unlike_card_because ? NULL : &clone->facts.card;
    return 0;
}

int clone_find_loader_sectors(struct clone *clone)
{
    const struct medium *disk = clone_loader_disk(clone);
    const struct table *table = plan_loader_table(&clone->plan.input);
    AUTO(extents_free) struct extents not_loader = {0};
    size_t size = (size_t)round_down(min_u64(MIB, disk->size), 512);
    AUTO_FREE char *head = xalloc_aligned(size);
    double started = monotonic_seconds();
    TRY(medium_read(disk, head, size, 0));
    clone->facts.source_bytes_per_second = (double)size / (monotonic_seconds() - started + 1e-3);
    for (size_t offset = 0; offset < size; offset += 512)
        if (!is_all_zero(head + offset, 512))
            extents_add(&clone->plan.input.loader_sectors, offset, 512);
    table_add_own_sectors(table, &not_loader);
    if (table->kind == TABLE_MBR && size > 1024 && memcmp(head + 512, "EFI PART", 8) == 0)
        extents_add(&not_loader, 512, 33 * 512); /* the remains of an earlier GPT */
    FOR_EACH (partition, table)
        extents_add(&not_loader, partition->start, partition->size);
    extents_subtract(&clone->plan.input.loader_sectors, &not_loader);
    return 0;
}
