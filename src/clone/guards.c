/* The guards on a clone's target: that it is free, and is not the source. */
#include "bootshift/base/guards.h"
#include "bootshift/base/error.h"
#include "bootshift/clone/clone.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/share.h"
#include "bootshift/probe/drive_health.h"
#include "bootshift/system/unlock.h"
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
    clone->facts.found_mark = TRY(unfinished_read(&clone->target, &clone->facts.mark));
    if (clone->facts.found_mark && clone->target.fence.is_up)
        return with_remedy(
            refuse("the update of %s that was cut short cannot be finished", clone->target.path),
            "Make the copy anew: sudo bootshift migrate --from %s --beside %s", clone->source.path,
            clone->target.path);
    if (clone->facts.found_mark && clone->facts.mark.is_update && clone->request.update)
        return unfinished_read_table(&clone->target, &clone->facts.target_table);
    TRY(table_read(&clone->target, &clone->facts.target_table));
    if (clone->target.fd >= 0 && !clone->facts.target_table.count)
        TRY(fs_identity_read(&clone->target, 0, clone->target.size, &clone->facts.target_content));
    return 0;
}

static int check_resumable(const struct clone *clone)
{
    const char *path = clone->target.path;
    if (clone->facts.found_mark && clone->facts.mark.is_update)
        return with_remedy(refuse("%s holds an interrupted update, not an interrupted clone", path),
                           "Finish it with --update.");
    if (clone->facts.found_mark && !streq(clone->facts.mark.source_id, clone->facts.source_table.id))
        return with_remedy(refuse("%s holds an interrupted clone of another disk", path),
                           "Start afresh, without --resume.");
    if (!clone->facts.found_mark &&
        (clone->facts.target_table.kind != TABLE_NONE || *clone->facts.target_content.type))
        return with_remedy(refuse("%s holds no interrupted clone", path),
                           "Refresh a finished clone with --update, or start afresh without --resume.");
    return 0;
}

static int check_updatable(const struct clone *clone)
{
    const char *path = clone->target.path;
    if (clone->facts.found_mark && !clone->facts.mark.is_update)
        return with_remedy(refuse("%s holds an interrupted clone", path), "Finish it with --resume.");
    if (clone->facts.found_mark && !streq(clone->facts.mark.source_id, clone->facts.source_table.id))
        return with_remedy(refuse("%s is not a clone of %s", path, clone->source.path),
                           "Make the first copy without --update.");
    AUTO(notes_free) struct notes faults = {0};
    table_check_geometry(&clone->facts.target_table, &faults);
    return faults.count
               ? with_remedy(refuse("%s: %s", path, faults.items[0].text), "Clone again without --update.")
               : 0;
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

static int check_health(const struct clone *clone)
{
    const struct medium *target = &clone->target;
    struct drive_health health;
    drive_health_read(&target->drive, false, &health);
    if (health.condition == CONDITION_FAILING)
        TRY(guard(clone->request.options.allowed, GUARD_FAILING_TARGET,
                  with_remedy(refuse("%s reports that it is failing: %s", target->path, health.reason),
                              "Use another drive.")));
    drive_health_note(&target->drive, &health, clone->notes);
    return 0;
}

int clone_check_target(struct clone *clone)
{
    const struct clone_request *request = &clone->request;
    TRY(check_apart(clone->damaged_source.path ? &clone->damaged_source : &clone->source, &clone->target));
    if (request->beside)
        TRY(beside_read_target(clone));
    else if (request->update)
        TRY(share_enter(&clone->target, &clone->facts.target_table));
    TRY(claim_check(&clone->target));
    TRY(check_reachable(&clone->target));
    TRY(check_health(clone));
    if (clone->plan.input.host)
        return 0;
    if (clone->image.is_packed)
        return 0;
    TRY(read_target(clone));
    if (request->update)
        TRY(system_unlock(&clone->target, &clone->facts.target_table, 0, request->options.encrypt));
    if (request->resume)
        return check_resumable(clone);
    return request->update ? check_updatable(clone) : 0;
}
