/* The guards on a clone's target: that it is free, is not the source, and holds nothing newer. */
#include "bootshift/base/guards.h"
#include "bootshift/base/error.h"
#include "bootshift/clone/clone.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/stamp.h"
#include "clone/steps.h"

static int check_apart(const struct medium *source, const struct medium *target)
{
    if (target->fd >= 0 && place_overlaps(&source->place, source->size, &target->place, target->size))
        return with_remedy(refuse("%s and %s are the same disk", source->path, target->path),
                           "'bootshift status' lists the drives.");
    if (target->fd >= 0 ? place_holds(&source->place, source->size, &target->place, target->size)
                        : place_holds_path(&source->place, source->size, target->path))
        return with_remedy(refuse("%s lies on the source, %s", target->path, source->path),
                           "Put the image on another disk.");
    return 0;
}

static int read_target(struct clone *clone)
{
    clone->found_mark = TRY(unfinished_read(&clone->target, &clone->mark));
    if (clone->found_mark && clone->mark.is_update && clone->request.update)
        return unfinished_read_table(&clone->target, &clone->target_table);
    TRY(table_read(&clone->target, &clone->target_table));
    if (clone->target.fd >= 0 && !clone->target_table.count)
        TRY(fs_identity_read(&clone->target, 0, clone->target.size, &clone->target_content));
    return 0;
}

static int check_resumable(const struct clone *clone)
{
    const char *path = clone->target.path;
    if (clone->found_mark && clone->mark.is_update)
        return with_remedy(refuse("%s holds an interrupted update, not an interrupted clone", path),
                           "Finish it with --update.");
    if (clone->found_mark && !streq(clone->mark.source_id, clone->source_table.id))
        return with_remedy(refuse("%s holds an interrupted clone of another disk", path),
                           "Start afresh, without --resume.");
    if (!clone->found_mark && (clone->target_table.kind != TABLE_NONE || *clone->target_content.type))
        return with_remedy(refuse("%s holds no interrupted clone", path),
                           "Refresh a finished clone with --update, or start afresh without --resume.");
    return 0;
}

static int check_updatable(const struct clone *clone)
{
    const char *path = clone->target.path;
    if (clone->found_mark && !clone->mark.is_update)
        return with_remedy(refuse("%s holds an interrupted clone", path), "Finish it with --resume.");
    if (clone->found_mark ? !streq(clone->mark.source_id, clone->source_table.id)
                          : !plan_are_kin(&clone->source_table, &clone->target_table))
        return with_remedy(refuse("%s is not a clone of %s", path, clone->source.path),
                           "Make the first copy without --update.");
    AUTO(notes_free) struct notes faults = {0};
    table_check_geometry(&clone->target_table, &faults);
    return faults.count
               ? with_remedy(refuse("%s: %s", path, faults.items[0].text), "Clone again without --update.")
               : 0;
}

/* The card after a migration, and the drive after a rollback with its data, were in use but are not newer. */
static int source_has_it_all(const struct clone *clone, const struct partition *partition,
                             struct volume *volume)
{
    AUTO(volumes_release) struct volumes *files = volumes_open(&clone->source, &clone->source_table, false);
    struct volume *heir;
    if (!table_find(&clone->source_table, partition->number) ||
        volumes_get(files, partition->number, &heir) <= 0)
        return 0;
    return stamp_is_superseded(partition, volume, heir);
}

static int check_not_newer(const struct clone *clone)
{
    AUTO(volumes_release) struct volumes *files = volumes_open(&clone->target, &clone->target_table, false);
    FOR_EACH (partition, &clone->target_table) {
        const struct filesystem *filesystem = filesystem_find(partition->fs.type);
        struct volume *volume;
        AUTO_FREE char *evidence = NULL;
        /* What cannot even be mounted is not worth guarding from a new clone. */
        if (!filesystem || !filesystem->holds_tree ||
            (clone->request.update && !table_find(&clone->source_table, partition->number)) ||
            volumes_get(files, partition->number, &volume) <= 0)
            continue;
        if (TRY(stamp_find_later_use(&clone->target, partition, volume, &evidence)) &&
            !TRY(source_has_it_all(clone, partition, volume)))
            return with_remedy(
                refuse("%s has been booted or written to since it was cloned (partition %u: %s)",
                       clone->target.path, partition->number, evidence),
                "It may hold newer data than %s, and that would be lost. To start it as it is, run "
                "'bootshift switch %s'.",
                clone->source.path, clone->target.path);
    }
    return 0;
}

/* Before Linux 4.14, a loop device has 512-byte sectors only. */
static int check_reachable(const struct medium *target)
{
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    if (target->fd < 0 || target->sector_size == 512 ||
        loop_open_unseen(target, 0, target->size, false, &loop) == 0)
        return 0;
    return with_remedy(ERROR_REFUSED, "A drive with %u-byte sectors needs Linux 4.14 or later.",
                       target->sector_size);
}

int clone_check_target(struct clone *clone)
{
    const struct clone_request *request = &clone->request;
    TRY(check_apart(&clone->source, &clone->target));
    TRY(claim_check(&clone->target));
    TRY(check_reachable(&clone->target));
    if (clone->image.is_packed)
        return 0;
    TRY(read_target(clone));
    if (request->resume)
        return check_resumable(clone);
    if (request->update)
        TRY(check_updatable(clone));
    /* An exact copy carries no stamp, and the source's own history. */
    bool may_be_newer = request->update || (plan_is_clone_of(&clone->target_table, &clone->source_table) &&
                                            !streq(clone->target_table.id, clone->source_table.id));
    if (clone->found_mark || !may_be_newer || request->options.allowed & GUARD_BIT(GUARD_NEWER_TARGET))
        return 0;
    return guard(request->options.allowed, GUARD_NEWER_TARGET, check_not_newer(clone));
}
