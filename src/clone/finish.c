/* A clone from the copied filesystems to the table: boot files, checks, and making it visible. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/stamp.h"
#include "clone/steps.h"

/* The plan's table and its projection have their partitions in the same order. */
static const struct filesystem *copied_tree(const struct clone *clone, size_t index)
{
    const struct filesystem *filesystem = filesystem_kind(clone->plan.layout.table.items[index].fs.type);
    return clone->plan.layout.steps[index].method != METHOD_NONE && filesystem->holds_tree ? filesystem
                                                                                           : NULL;
}

/* With --rescue, a copy that falls short is still better than none. */
static int tolerate(const struct clone *clone, int status)
{
    if (status >= 0 || !clone->request.rescue)
        return status;
    note_add(clone->notes, NOTE_FAULT, "copy-damaged", "%s.", error_last()->cause);
    return interrupt_check();
}

/* A copy of files has noted its own. */
static int note_origins(struct clone *clone, struct volumes *copy)
{
    for (size_t i = 0; i < clone->plan.layout.table.count; i++) {
        const struct partition *partition = &clone->plan.layout.projected.items[i];
        struct volume *volume;
        if (!copied_tree(clone, i) || clone->plan.layout.steps[i].method == METHOD_FILES ||
            !TRY(volumes_get(copy, partition->number, &volume)))
            continue;
        const struct partition *from = table_find(&clone->facts.source_table, partition->number);
        const struct partition_facts *facts = facts_of(&clone->plan.input, from->number);
        struct origin *origin = &clone->outcome.origins[i];
        origin->sealed = epoch_nanoseconds();
        origin->history = facts->live ? filesystem_history(&clone->source, from) : facts->fs.history;
        COPY_STRING(origin->source, from->fs.uuid);
        TRY(origin_write(volume_directory(volume), origin));
    }
    return 0;
}

/* The versions of the files as they were copied, before any is edited. A copy of files has listed its own. */
struct unedited {
    struct versions of[PARTITION_LIMIT];
};

static void unedited_free(struct unedited *unedited)
{
    for (size_t i = 0; i < PARTITION_LIMIT; i++)
        versions_free(&unedited->of[i]);
}

static bool needs_listing(const struct clone *clone, const struct partition *partition)
{
    size_t index = (size_t)(partition - clone->plan.layout.projected.items);
    enum copy_method method = clone->plan.layout.steps[index].method;
    return copied_tree(clone, index)
               ? method != METHOD_FILES
               : method != METHOD_NONE && (filesystem_kind(partition->fs.type)->holds_plain_files ||
                                           baseline_is_opaque(&clone->plan.layout.projected, partition));
}

static int list_unedited(const struct clone *clone, const struct open_disk *copy, struct unedited *out)
{
    FOR_EACH (partition, copy->table)
        if (needs_listing(clone, partition))
            TRY(baseline_read_versions(copy, partition, &out->of[partition - copy->table->items]));
    return 0;
}

static int save_baseline(const struct clone *clone, const struct open_disk *copy, struct unedited *unedited)
{
    FOR_EACH (partition, copy->table)
        if (needs_listing(clone, partition))
            TRY(baseline_save_shared(copy, partition,
                                     table_find(&clone->facts.source_table, partition->number),
                                     &unedited->of[partition - copy->table->items]));
    return baseline_note_edits(copy);
}

/* An update that is finished without its source keeps the lineage that the copy had. */
static int save_lineage(const struct clone *clone, const struct open_disk *copy)
{
    AUTO(lineage_free) struct lineage lineage = {0};
    const struct clone_request *request = &clone->request;
    if (!clone->facts.lineage.count)
        return 0;
    lineage_descend(&(struct descent){&clone->facts.lineage, &clone->plan.layout.mapping,
                                      clone->outcome.instant, clone->source.is_image,
                                      request->hostname != NULL, &request->excludes},
                    clone->plan.layout.table.id, &lineage);
    TRY(lineage_write(copy, &lineage));
    if (clone->facts.lineage.count == 1 || request->hostname)
        return 0;
    AUTO(volumes_release)
    struct volumes *files = volumes_open(&clone->source, &clone->facts.source_table, false);
    const struct open_disk source = {&clone->source, &clone->facts.source_table, files};
    return lineage_inherit_baselines(&clone->facts.lineage, &source, copy, &clone->plan.layout.mapping);
}

static int edit_copy(struct clone *clone, int (*equip)(void *, struct volumes *), void *context)
{
    progress_step("Editing the boot files");
    AUTO(volumes_release)
    struct volumes *copy = volumes_open(&clone->target, &clone->plan.layout.projected, true);
    AUTO(unedited_free) struct unedited unedited = {0};
    const struct open_disk disk = {&clone->target, &clone->plan.layout.projected, copy};
    TRY(note_origins(clone, copy));
    TRY(tolerate(clone, list_unedited(clone, &disk, &unedited)));
    if (clone->request.prepare_copy)
        TRY(clone->request.prepare_copy(clone->request.prepare_context, copy));
    TRY(tolerate(clone, clone_edit_boot_files(clone, copy)));
    if (equip)
        TRY(equip(context, copy));
    TRY(tolerate(clone, save_baseline(clone, &disk, &unedited)));
    TRY(tolerate(clone, save_lineage(clone, &disk)));
    for (size_t i = 0; i < disk.table->count; i++) {
        struct volume *volume;
        if (copied_tree(clone, i) && TRY(volumes_get(copy, disk.table->items[i].number, &volume)))
            TRY(stamp_set(volume));
    }
    return volumes_close(&copy);
}

/* After the last write, and from the disk: this is the read-back of what the tools rewrote. */
static int check_filesystems(const struct clone *clone)
{
    FOR_EACH (partition, &clone->plan.layout.table) {
        const struct filesystem *filesystem =
            copied_tree(clone, (size_t)(partition - clone->plan.layout.table.items));
        struct region region = region_of(&clone->target, partition);
        if (filesystem)
            TRY(with_context(filesystem->check(&region), "partition %u of the copy is damaged",
                             partition->number));
    }
    return 0;
}

void clone_announce(struct clone *clone)
{
    clone->outcome.stage = STAGE_COMPLETE;
    clone->outcome.verified = true;
    if (table_announce(&clone->target, &clone->plan.layout.table) < 0)
        note_add(clone->notes, NOTE_WARNING, "partitions-not-reread", "%s; they appear after a reboot.",
                 error_last()->cause);
    clone->outcome.seconds = monotonic_seconds() - clone->outcome.started;
}

int clone_publish(struct clone *clone)
{
    progress_step("Writing the partition table");
    TRY(interrupt_check());
    medium_drop_layers(&clone->target);
    TRY(medium_flush(&clone->target));
    if (clone->plan.input.host) {
        TRY(beside_publish(clone));
        clone_announce(clone);
        return claim_partitions(&clone->target);
    }
    int status = table_write(&clone->target, &clone->plan.table_sectors);
    if (status == 0)
        status = table_confirm(&clone->target, &clone->plan.layout.table);
    if (status < 0) {
        /* If the drive takes no more writes, its table is at least over complete filesystems. */
        struct error cause = *error_last();
        clone_mark_unfinished(clone);
        *error_last() = cause;
        return status;
    }
    clone_announce(clone);
    return 0;
}

/* Without the source, no reference can be found to be ambiguous. */
static int check_boot_chain_alone(struct clone *clone)
{
    AUTO(volumes_release)
    struct volumes *copy = volumes_open(&clone->target, &clone->plan.layout.table, false);
    AUTO(notes_free) struct notes findings = {0};
    struct attached_disk disk = {
        clone->target.path, &clone->plan.layout.table, copy, {.root = clone->plan.input.root}};
    clone->outcome.has_system = TRY(chain_check(&disk, NULL, 0, &findings));
    const struct note *first = notes_first(&findings, NOTE_FAULT);
    return first ? fault("the copy would not boot: %s", first->text) : 0;
}

int clone_complete(struct clone *clone, int (*equip)(void *, struct volumes *), void *context)
{
    if (!clone->plan.layout.exact) {
        TRY(edit_copy(clone, equip, context));
        progress_step("Verifying the copy");
        TRY(tolerate(clone, check_filesystems(clone)));
    }
    if (!clone->plan.input.options.keep_ids)
        TRY(tolerate(clone,
                     clone->source.path ? clone_check_boot_chain(clone) : check_boot_chain_alone(clone)));
    return 0;
}

int clone_finish(struct clone *clone)
{
    TRY(clone_complete(clone, NULL, NULL));
    return clone_publish(clone);
}
