/* A clone onto a drive whose other partitions are kept. The target's fence keeps every other step off them.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/memory.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/capacity.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/share.h"
#include "bootshift/disk/signatures.h"
#include "bootshift/disk/table_amend.h"
#include "bootshift/fs/derived_ids.h"
#include "clone/steps.h"

#include <inttypes.h>

/* A drive with nothing to keep gets an ordinary copy. */
static int check_has_partitions(struct clone *clone)
{
    const char *path = clone->target.path;
    struct fs_identity whole = {0};
    if (clone->target.fd >= 0 && clone->facts.target_table.kind == TABLE_NONE)
        TRY(fs_identity_read(&clone->target, 0, clone->target.size, &whole));
    if (*whole.type)
        return with_remedy(
            refuse("%s is one %s from end to end, with no table to add a partition to", path, whole.type),
            "Move its files elsewhere, and migrate without --beside.");
    if (TRY(unfinished_read(&clone->target, &clone->facts.mark)) && clone->facts.mark.is_update)
        return with_remedy(refuse("%s shows no partitions, since an update of it was cut short", path),
                           "Finish that first: sudo bootshift clone --update %s", path);
    return 0;
}

static int check_id(const struct clone *clone)
{
    const struct table *table = &clone->facts.target_table;
    bool is_none = streq(table->id, "00000000");
    uint64_t random;
    if (!is_none && !streq(table->id, clone->facts.source_table.id))
        return 0;
    TRY(random_fill(&random, sizeof(random)));
    char id[DERIVED_UUID_SIZE];
    AUTO_FREE char *seed = xformat("%016" PRIx64, random);
    derive_uuid(seed, table->id, id);
    return with_remedy(refuse("%s has %s, so no boot file could name a partition of it", clone->target.path,
                              is_none ? "no disk ID" : "the source's disk ID"),
                       table->kind == TABLE_GPT ? "Give it one of its own: sudo sfdisk --disk-id %s %s"
                                                : "Give it one of its own: sudo sfdisk --disk-id %s 0x%.8s",
                       clone->target.path, id);
}

static int choose_partition(struct clone *clone)
{
    struct table *table = &clone->facts.target_table;
    const char *path = clone->target.path;
    unsigned number = clone->request.target_partition;
    if (table->is_shared && table->kept_count && (table->count > 1 || table->items[0].number != number))
        return with_remedy(
            refuse("%s holds a system beside kept partitions already, and takes only one", path),
            "To replace it, run: sudo bootshift migrate --beside %s", path);
    table_join(table);
    const struct partition *named = table_find(table, number);
    if (!named || named->extended)
        return with_remedy(
            refuse("the table of %s has no partition %u that could hold a filesystem", path, number),
            "Name one that 'sudo fdisk -l %s' lists, or the drive itself with --beside.", path);
    share_divide(table, &(struct fence){.count = 1, .items = {{named->start, named->start + named->size}}});
    return 0;
}

int beside_read_target(struct clone *clone)
{
    struct clone_request *request = &clone->request;
    struct table *table = &clone->facts.target_table;
    TRY(table_read(&clone->target, table));
    if (!table->count && !request->target_partition)
        return check_has_partitions(clone);
    if (table->is_shared && partition_is_logical(table, table->items) && !request->target_partition)
        clone->plan.input.host_partition = table->items[0].number;
    if (request->target_partition)
        TRY(choose_partition(clone));
    else if (!table->is_shared)
        share_divide(table, &(struct fence){0});
    TRY(check_id(clone));
    TRY(table_check_amendable(&clone->target, table));
    share_fence(&clone->target, table);
    clone->plan.input.host = table;
    if (request->target_partition)
        clone->plan.input.host_partition = request->target_partition;
    return 0;
}

int beside_check_plan(struct clone *clone)
{
    const struct table *found = &clone->facts.target_table;
    const char *path = clone->target.path;
    /* One whose update was cut short cannot be looked into, but its mark names the source. */
    bool is_own_wreck = TRY(unfinished_read(&clone->target, &clone->facts.mark)) &&
                        streq(clone->facts.mark.source_id, clone->facts.source_table.id);
    if (found->count && !clone->request.target_partition && clone->facts.kinship != KINSHIP_SAME_SYSTEM &&
        !is_own_wreck)
        return with_remedy(
            refuse("%s holds another system beside its kept partitions, and takes only one", path),
            "To remove that system alone, run: sudo bootshift wipe %s", path);
    share_fence(&clone->target, &clone->plan.layout.table);
    return claim_check(&clone->target);
}

static int erase_signatures(const struct medium *target)
{
    AUTO(signatures_free) struct signatures old = {0};
    struct unfinished mark;
    TRY(signatures_find(target, &old));
    FOR_EACH (range, &target->fence)
        if (unfinished_read_inside(target, &(struct partition){.start = range->start}, &mark))
            *LIST_APPEND(&old) = (struct signature){.offset = mark.place, .size = 512};
    FOR_EACH (signature, &old) {
        AUTO_FREE char *zeros = xalloc(signature->size);
        TRY(medium_write(target, zeros, signature->size, signature->offset));
    }
    return medium_flush(target);
}

int beside_clear(struct clone *clone)
{
    const struct table *found = &clone->facts.target_table;
    const struct medium *target = &clone->target;
    progress_step("Making room on %s", target->path);
    TRY(interrupt_check());
    clone->outcome.stage = STAGE_BLANK;
    if (found->count && !clone->plan.input.host_partition) {
        AUTO_FREE struct table *kept = table_joined(found);
        kept->count = 0;
        FOR_EACH_KEPT(partition, found)
        kept->items[kept->count++] = *partition;
        share_divide(kept, &(struct fence){0});
        TRY(table_amend(target, kept));
        TRY(table_announce(target, kept));
    }
    TRY(erase_signatures(target));
    return capacity_prove(target, true);
}

int beside_publish(struct clone *clone)
{
    TRY(table_amend(&clone->target, &clone->plan.layout.table));
    return table_confirm(&clone->target, &clone->plan.layout.table);
}
