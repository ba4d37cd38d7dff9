/*
 * An update that never costs the last good copy. All of it, with its edits and checks, is made on a view of
 * the target. What that would have overwritten is then put in place from a redo log.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/commit.h"
#include "bootshift/disk/share.h"
#include "bootshift/fs/free_space.h"
#include "bootshift/fs/mount.h"
#include "bootshift/fs/view.h"
#include "clone/steps.h"

#include <fcntl.h>

#define LEAST_ROOM (256 * KIB) /* for the blocks that every update changes */

static const struct step *step_of(const struct clone *clone, const struct partition *partition)
{
    return &clone->plan.layout.steps[table_find(&clone->plan.layout.table, partition->number) -
                                     clone->plan.layout.table.items];
}

/* Returns 1, or 0 if the filesystem's free blocks are not known until that is allowed. */
static int replay_journal(const struct medium *disk, const struct partition *partition, bool is_allowed)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    struct region region = region_of(disk, partition);
    if (!filesystem->has_logged_writes || !TRY(filesystem->has_logged_writes(&region)))
        return 1;
    if (!is_allowed)
        return 0;
    TRY(private_mount_open(disk, partition, true, NULL, &mount));
    TRY(private_mount_close(&mount));
    return 1;
}

/* Of the partitions that the update writes to. Returns as replay_journal() does. */
static int find_free_space(const struct clone *clone, bool may_replay, struct free_space *out)
{
    FOR_EACH (partition, &clone->facts.target_table) {
        AUTO(free_space_release) struct free_space space = {0};
        const struct step *step = step_of(clone, partition);
        if (step->method == METHOD_NONE)
            continue;
        int status = replay_journal(&clone->target, partition, may_replay);
        if (status == 0)
            return 0;
        /* Then all of its blocks count as in use. */
        if (status < 0 || free_space_add(&clone->target, partition, &space) < 0)
            progress_detail("partition %u: %s", partition->number, error_last()->cause);
        extents_unite(&out->unused, &space.unused);
        if (step->reuse)
            extents_unite(&out->journal, &space.journal);
    }
    return 1;
}

static int check_free_space(const struct clone *clone, struct free_space *space)
{
    uint64_t room = extents_size(&space->unused), needed = clone->plan.new_bytes + LEAST_ROOM;
    if (clone->target.is_image || needed <= room)
        return 0;
    return refuse("%s has no room for the new data beside the old: it needs %s, and %s is free",
                  clone->target.path, format_size(needed).text, format_size(room).text);
}

/* Passes on the reason why the update cannot be rehearsed, unless it may be made in place. */
static int allow_in_place(struct clone *clone, int status)
{
    if (status != ERROR_REFUSED)
        return status;
    /* Nothing could hide the copy meanwhile. */
    if (clone->target.fence.is_up)
        return with_remedy(status, "Make the copy anew: sudo bootshift migrate --from %s --beside %s",
                           clone->source.path, clone->target.path);
    if (!*error_last()->remedy)
        error_set_remedy(
            "An update in place needs no such room, but if it is cut short, the copy will not boot "
            "until the source has finished it.");
    TRY(guard(clone->request.options.allowed, GUARD_IN_PLACE, status));
    clone->plan.is_rehearsed = false;
    note_set_remedy(note_add(clone->notes, NOTE_WARNING, "update-in-place",
                             "%s. The update is made in place: if it is cut short, the copy will not boot "
                             "until the source has finished it.",
                             error_last()->cause),
                    "Should the source be lost by then, 'bootshift clone --rescue' still gets at its files.");
    return 0;
}

int update_plan(struct clone *clone)
{
    AUTO(free_space_release) struct free_space space = {0};
    /* What an update in place has left is no copy to fall back on. */
    if (clone->facts.found_mark)
        return 0;
    clone->plan.is_rehearsed = true;
    if (!clone->image.is_outgrown)
        TRY(update_measure(clone));
    int status = view_require();
    if (status == 0 && clone->plan.new_bytes && !clone->target.is_image &&
        find_free_space(clone, false, &space))
        status = check_free_space(clone, &space);
    return allow_in_place(clone, status);
}

static int update_view(struct clone *clone)
{
    if (clone->image.is_outgrown)
        TRY(enlarge_image(clone));
    TRY(clone_copy(clone));
    TRY(clone_complete(clone, NULL, NULL));
    if (clone->target.fence.is_up)
        return 0;
    TRY(table_write(&clone->target, &clone->plan.table_sectors));
    return table_confirm(&clone->target, &clone->plan.layout.table);
}

/* Returns ERROR_REFUSED only where no view could hold the update. */
static int rehearse(struct clone *clone, struct free_space *space, const struct medium *sidecar,
                    struct redo_link *log)
{
    AUTO(view_close) struct view view = VIEW_CLOSED;
    struct medium disk = clone->target;
    TRY(view_open(&(struct overlay_options){.base = &disk,
                                            .store = disk.is_image ? sidecar : NULL,
                                            .size = clone->image.is_outgrown
                                                        ? clone->plan.layout.table.disk_size
                                                        : disk.size,
                                            .limit = OVERLAY_LIMIT,
                                            .free = &space->unused,
                                            .dropped = &space->journal},
                  &view));
    writing_begins();
    clone->outcome.stage = STAGE_REHEARSING;
    /* No step can reach the disk itself by mistake. */
    clone->target = view.medium;
    int status = update_view(clone);
    clone->target = disk;
    TRY(view_check(&view));
    if (status == ERROR_FAULT && !*error_last()->remedy)
        error_set_remedy("If that happens again, make a new copy, without --update.");
    TRY(status == ERROR_REFUSED ? ERROR_FAILED : status);
    progress_step("Checking what is to be put in place");
    return view_seal(&view, clone->outcome.instant, log);
}

/* Best effort: many filesystems keep no holes. */
static void give_back(const struct medium *image, struct extents *unused)
{
    extents_tidy(unused);
    FOR_EACH (range, unused) {
        uint64_t start = round_up(range->start, REDO_BLOCK), end = round_down(range->end, REDO_BLOCK);
        if (start < end && medium_punch_hole(image, start, end - start) < 0)
            return;
    }
}

static void give_back_free_space(struct clone *clone)
{
    AUTO(free_space_release) struct free_space space = {0};
    FOR_EACH (partition, &clone->plan.layout.table) {
        const struct step *step = step_of(clone, partition);
        if ((step->method == METHOD_FILES || step->method == METHOD_BLOCKS) && !clone->request.rescue &&
            free_space_add(&clone->target, partition, &space) < 0)
            progress_detail("partition %u: %s", partition->number, error_last()->cause);
    }
    give_back(&clone->target, &space.unused);
}

static int put_in_place(struct clone *clone, struct commit *commit)
{
    int status = commit_finish(commit, &clone->target);
    if (commit->is_marked)
        clone->outcome.stage = STAGE_COMMITTING;
    TRY(status);
    clone->outcome.instant = commit->log.head.instant;
    TRY(table_read(&clone->target, &clone->plan.layout.table));
    clone_announce(clone);
    return 0;
}

/* Up to the moment before the table is hidden. */
static int prepare_commit(struct clone *clone, struct free_space *space, struct commit *commit)
{
    struct unfinished mark = {.is_update = true, .has_log = true, .seed = clone->plan.input.seed};
    COPY_STRING(mark.source_id, clone->facts.source_table.id);
    const struct partition *root = share_root(&clone->facts.target_table);
    COPY_STRING(mark.root_uuid, root ? root->fs.uuid : "");
    TRY(check_free_space(clone, space));
    TRY(commit_begin(&clone->target, commit));
    TRY(rehearse(clone, space, &commit->sidecar, &mark.log));
    TRY(commit_prepare(commit, &clone->target, &mark));
    return interrupt_check();
}

static int rehearse_and_commit(struct clone *clone)
{
    AUTO(free_space_release) struct free_space space = {0};
    AUTO(commit_close) struct commit commit = COMMIT_CLOSED;
    find_free_space(clone, true, &space);
    if (has_written())
        clone->outcome.stage = STAGE_REHEARSING;
    int status = prepare_commit(clone, &space, &commit);
    if (status < 0 && clone->target.is_image && clone->outcome.stage == STAGE_REHEARSING)
        give_back(&clone->target, &space.unused);
    return status < 0 ? allow_in_place(clone, status) : put_in_place(clone, &commit);
}

int clone_write(struct clone *clone)
{
    if (clone->plan.is_rehearsed)
        TRY(rehearse_and_commit(clone));
    if (!clone->plan.is_rehearsed) {
        strings_free(&clone->outcome.damaged_files);
        clone->outcome =
            (struct clone_outcome){.stage = clone->outcome.stage, .started = clone->outcome.started};
        if (clone->image.is_outgrown)
            TRY(enlarge_image(clone));
        TRY(clone_blank(clone));
        TRY(clone_copy(clone));
        TRY(clone_finish(clone));
    }
    if (clone->request.update && clone->target.is_image)
        give_back_free_space(clone);
    return volumes_close(&clone->source_files);
}

int clone_prepare_interrupted(struct clone *clone)
{
    const char *path = clone->target.path;
    if (!TRY(unfinished_read(&clone->target, &clone->facts.mark)) || !clone->facts.mark.is_update)
        return with_remedy(refuse("%s holds no interrupted update", path),
                           "To refresh it, name the source too: bootshift clone --update SOURCE %s", path);
    if (!clone->facts.mark.has_log)
        return staged_v1_prepare(clone);
    int status = commit_open(&clone->target, &clone->facts.mark, &clone->interrupted);
    if (status == ERROR_FAULT)
        error_set_remedy("Only its source can finish it now: bootshift clone --update SOURCE %s", path);
    return status;
}

int clone_finish_interrupted(struct clone *clone)
{
    clone->outcome.started = monotonic_seconds();
    clone->outcome.stage = STAGE_COMMITTING;
    return clone->facts.mark.has_log ? put_in_place(clone, &clone->interrupted) : staged_v1_finish(clone);
}
