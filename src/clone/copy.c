/* A clone from the question to the copied filesystems, with their new IDs and sizes. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "bootshift/copy/follower.h"
#include "bootshift/disk/capacity.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/packed.h"
#include "bootshift/disk/signatures.h"
#include "bootshift/fs/mount.h"
#include "clone/head_start.h"
#include "clone/steps.h"

int clone_claim(struct clone *clone)
{
    clone->outcome.started = monotonic_seconds();
    trouble_watch_start(&clone->watch, &clone->source.drive, &clone->target.drive);
    /* An update has read every inode of the source, and is about to again. */
    if (clone->request.update && clone->source_files)
        volumes_lend(clone->source_files);
    else
        TRY(volumes_close(&clone->source_files));
    if (clone_needs_scratch(clone))
        TRY(scratch_copy_replace(&clone->source));
    AUTO_FREE struct table *now = xalloc(sizeof(*now));
    TRY(clone_parse_source_table(clone, now));
    AUTO_FREE char *difference = table_difference(now, &clone->facts.source_table);
    if (difference)
        return refuse("%s is no longer the disk that was shown: %s has changed", clone->source.path,
                      difference);
    TRY(clone_prepare_headers(clone));
    TRY(image_claim_target(clone));
    clone_keep_keys(clone);
    return 0;
}

int clone_blank(struct clone *clone)
{
    static const char zeros[256];
    AUTO(signatures_free) struct signatures old = {0};
    if (clone->plan.input.host)
        return beside_clear(clone);
    progress_step(keeps_target_data(clone)     ? "Hiding the table of %s until it is complete"
                  : clone->image.is_made_aside ? "Starting the image in %s"
                                               : "Erasing %s",
                  clone->target.path);
    if (!keeps_target_data(clone))
        TRY(signatures_find(&clone->target, &old));
    TRY(interrupt_check());
    clone->outcome.stage = STAGE_BLANK;
    TRY(clone_mark_unfinished(clone));
    TRY(table_announce(&clone->target, NULL));
    TRY(commit_clear_sidecar(&clone->target));
    FOR_EACH (signature, &old)
        if (signature->offset >= 512)
            TRY(medium_write(&clone->target, zeros, (size_t)min_u64(signature->size, sizeof(zeros)),
                             signature->offset));
    return clone->request.update ? 0 : capacity_prove(&clone->target, keeps_target_data(clone));
}

static void note_unreadable(struct clone *clone, struct partition_copy *copy,
                            const struct filesystem *filesystem)
{
    AUTO(extents_free) struct extents inside = {0};
    struct region region = region_of(&clone->target, copy->to);
    clone->outcome.unreadable_bytes += extents_size(&copy->unreadable);
    FOR_EACH (range, &copy->unreadable)
        extents_add(&inside, range->start - region.start, range->end - range->start);
    if (inside.count && filesystem && filesystem->find_files &&
        filesystem->find_files(&region, &inside, &copy->damaged_files) < 0)
        note_add(clone->notes, NOTE_WARNING, "source-damaged",
                 "The damaged files of partition %u cannot be named: %s.", copy->to->number,
                 error_last()->cause);

    FOR_EACH (path, &copy->damaged_files)
        strings_format(&clone->outcome.damaged_files, "partition %u: %s", copy->to->number, *path);
}

/* The loader, and zeros wherever else outside the partitions an old signature or table might linger. */
static int copy_loader_area(struct clone *clone)
{
    const struct medium *target = &clone->target;
    struct plan *plan = &clone->plan.layout;
    AUTO(extents_free) struct extents unreadable = {0};
    AUTO(extents_free) struct extents stale = {0};
    AUTO(pump_close) struct pump *pump = NULL;
    if (!clone->request.update && !target->fence.is_up) {
        extents_add(&stale, 512, min_u64(MIB, target->size) - 512);
        extents_add(&stale, target->size - min_u64(MIB, target->size - 512),
                    min_u64(MIB, target->size - 512));
        extents_subtract(&stale, &plan->loader);
        FOR_EACH (partition, &plan->table)
            extents_remove(&stale, partition->start, partition->size);
    }
    TRY(pump_open(&(struct pump_options){target, keeps_target_data(clone),
                                         clone->request.rescue ? &unreadable : NULL, &clone->outcome.totals},
                  &pump));
    pump_zero(pump, 0, &stale);
    const struct medium *loader = clone_loader_disk(clone);
    TRY(pump_copy(pump, &(struct region){loader, 0, loader->size}, 0, &plan->loader));
    clone->outcome.unreadable_bytes += extents_size(&unreadable);
    if (unreadable.count)
        strings_add(&clone->outcome.damaged_files, "the loader area outside the partitions");
    return pump_drain(pump);
}

/* An interrupted run's filesystem is worth keeping if it is the planned one and its own checker passes it. */
static int can_resume_filesystem(const struct clone *clone, const struct partition *to)
{
    const struct filesystem *filesystem = filesystem_find(to->fs.type);
    struct region region = region_of(&clone->target, to);
    struct fs_identity found;
    struct volume *replayed;
    TRY(fs_identity_read(region.medium, region.start, region.size, &found));
    if (!filesystem->holds_tree || !streq(found.uuid, to->fs.uuid))
        return 0;
    AUTO(volumes_release)
    struct volumes *files = volumes_open(&clone->target, &clone->plan.layout.table, true);
    return volumes_get(files, to->number, &replayed) > 0 && volumes_close(&files) == 0 &&
           filesystem->check(&region) == 0;
}

/* The check, new ID and growth of one block copy. They need only the target, so the source can go on
 * meanwhile. */
struct finishing {
    struct task task;
    struct fs_finish request;
    struct notes notes;
    unsigned number;
};

static void finishing_release(struct finishing *finishing)
{
    task_release(&finishing->task);
    notes_free(&finishing->notes);
}

static int finish(void *context)
{
    const struct finishing *finishing = context;
    return with_context(filesystem_find(finishing->request.was->type)->finish(&finishing->request),
                        "partition %u", finishing->number);
}

static int await_finishing(struct clone *clone, struct finishing *finishing)
{
    if (finishing->task.running && filesystem_find(finishing->request.was->type)->holds_tree)
        progress_step("Checking partition %u%s", finishing->number,
                      finishing->request.grow_to ? " and growing it" : "");
    TRY(task_finish(&finishing->task));
    FOR_EACH (note, &finishing->notes)
        note_copy(clone->notes, note);
    return 0;
}

static int start_finishing(struct clone *clone, const struct partition_copy *copy, const struct step *step,
                           struct finishing *finishing)
{
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    if (!filesystem || !filesystem->finish || (clone->plan.layout.exact && !step->grow_to))
        return 0;
    TRY(await_finishing(clone, finishing));
    finishing->number = copy->to->number;
    finishing->request = (struct fs_finish){.region = region_of(&clone->target, copy->to),
                                            .was = &copy->from->fs,
                                            .wanted = &copy->to->fs,
                                            .grow_to = step->grow_to,
                                            .copied_whole = copy->whole,
                                            .was_mounted = copy->was_mounted,
                                            .repair = copy->rescue,
                                            .notes = &finishing->notes};
    task_start(&finishing->task, finish, finishing);
    return 0;
}

static void release_copy(struct partition_copy *copy)
{
    extents_free(&copy->unreadable);
    strings_free(&copy->damaged_files);
}

/* All that one copy fills are kept, or made anew, together. */
static int can_resume_copy(const struct clone *clone, const struct partition_copy *copy)
{
    if (has_lost_log(clone))
        return 0;
    for (size_t i = 0; copy->parts && i < copy->parts->count; i++)
        if (copy->parts->items[i].to != copy->to->number &&
            !TRY(can_resume_filesystem(clone, table_find(copy->target_table, copy->parts->items[i].to))))
            return 0;
    return can_resume_filesystem(clone, copy->to);
}

static int run_copy(struct clone *clone, const struct partition_copy *described, bool is_first,
                    struct finishing *finishing)
{
    AUTO(release_copy) struct partition_copy copy = *described;
    const struct partition *to = copy.to;
    size_t index = (size_t)(to - clone->plan.layout.table.items);
    const struct step *step = &clone->plan.layout.steps[index];
    struct clone_outcome *outcome = &clone->outcome;
    bool by_files = step->method == METHOD_FILES || step->method == METHOD_SWAP;
    progress_step("%s partition %u (%s, %s)",
                  step->method == METHOD_SWAP ? "Making"
                  : clone->request.update     ? "Updating"
                                              : "Copying",
                  to->number, *to->fs.type ? to->fs.type : "unknown",
                  format_size(step->method == METHOD_SWAP ? to->size : step->bytes).text);
    if (by_files && is_first && keeps_target_data(clone) && clone->facts.found_mark)
        copy.reuse = TRY(can_resume_copy(clone, &copy));
    if (!TRY(head_start_adopt(clone->head_start, &copy)))
        TRY(by_files ? copy_files(&copy) : copy_blocks(&copy));

    outcome->origins[index] = copy.origin;
    outcome->instants[index] = copy.origin.instant;
    if (copy.from->number == clone->plan.layout.resizable || !outcome->instant)
        outcome->instant = copy.origin.instant;
    outcome->consistency = copy.consistency > outcome->consistency ? copy.consistency : outcome->consistency;
    outcome->freeze_seconds =
        copy.freeze_seconds > outcome->freeze_seconds ? copy.freeze_seconds : outcome->freeze_seconds;
    note_unreadable(clone, &copy, filesystem_find(to->fs.type));
    return by_files ? 0 : start_finishing(clone, &copy, step, finishing);
}

static int copy_partition(struct clone *clone, const struct partition *to, struct finishing *finishing)
{
    struct partition_copy copy;
    if (clone->plan.layout.steps[to - clone->plan.layout.table.items].method == METHOD_NONE)
        return 0;
    TRY(clone_write_header(clone, to));
    for (size_t position = 0; clone_next_copy(clone, to, &position, &copy);)
        TRY(run_copy(clone, &copy, position == 1, finishing));
    return 0;
}

/* Root comes late, so that its instant is near the reboot. The small boot partition is read while root is
 * checked. */
static int turn_of(const struct clone *clone, const struct partition *partition)
{
    unsigned from = mapping_source(&clone->plan.layout.mapping, partition->number);
    return from == clone->plan.layout.resizable ? 1 : from == clone->plan.input.boot ? 2 : 0;
}

static void give_boot_a_head_start(struct clone *clone)
{
    const struct plan *plan = &clone->plan.layout;
    /* Services that are stopped for the copy may write there as they go. */
    if (!clone->request.update || clone->request.rescue || clone->services.units->count)
        return;
    FOR_EACH (partition, &plan->table) {
        if (turn_of(clone, partition) != 2 ||
            plan->steps[partition - plan->table.items].method != METHOD_BLOCKS ||
            filesystem_kind(partition->fs.type)->holds_tree || partition->luks.is_open)
            continue;
        const struct partition_copy copy = clone_describe_copy(clone, partition);
        head_start_begin(clone->head_start, &copy);
        return;
    }
}

static int copy_partitions(struct clone *clone)
{
    AUTO(finishing_release) struct finishing finishing = {0};
    give_boot_a_head_start(clone);
    for (int turn = 0; turn < 3; turn++)
        FOR_EACH (partition, &clone->plan.layout.table)
            if (turn_of(clone, partition) == turn)
                TRY(copy_partition(clone, partition, &finishing));
    return await_finishing(clone, &finishing);
}

int clone_copy(struct clone *clone)
{
    AUTO(head_start_release) struct head_start head_start = {0};
    clone->outcome.totals.expected = clone->plan.layout.bytes;
    if (clone->request.will_catch_up)
        follower_watch(&clone->source, &clone->source);
    TRY(copy_loader_area(clone));
    clone->head_start = &head_start;
    int status = copy_partitions(clone);
    clone->head_start = NULL;
    TRY(status);
    if (clone->request.will_catch_up)
        follower_watch(&clone->source, &clone->target);
    strings_sort(&clone->outcome.damaged_files);
    if (clone->outcome.unreadable_bytes || clone->outcome.damaged_files.count)
        clone->outcome.consistency = CONSISTENCY_NONE;
    return services_stop(&clone->services);
}
