/* Whether a source's files fit on an earlier copy of them. */
#include "bootshift/base/error.h"
#include "bootshift/copy/follower.h"
#include "copy/files/job.h"
#include "copy/files/left_out.h"

static int count_marks(const struct partition_copy *copy, const struct source_access *access,
                       const struct origin *origin, uint64_t *bytes)
{
    AUTO(extents_free) struct extents marks = {0};
    AUTO(extents_free) struct extents unneeded = {0};
    AUTO(fs_map_free) struct fs_map map = {0};
    const struct filesystem *filesystem = filesystem_find(copy->from->fs.type);
    struct fs_reader reader = region_reader(&access->region);
    if (!copy->follow || !access->mount || origin->unfinished ||
        !TRY(follower_ask(copy->source, access->mount, origin, &marks)))
        return 0;
    if (filesystem->map && filesystem->map(&reader, false, &map) == 0) {
        extents_unite(&unneeded, &marks);
        extents_subtract(&unneeded, &map.needed);
        extents_subtract(&marks, &unneeded);
    }
    *bytes = extents_size(&marks);
    return 1;
}

static int count_files(struct job *job, const struct partition *to, struct free_room target,
                       struct files_room *out)
{
    const struct filesystem *filesystem = filesystem_find(job->copy->from->fs.type);
    if (filesystem->warm && !job->copy->rescue)
        filesystem->warm(job->source.node);
    FOR_EACH (sync, &job->syncs)
        if (sync->to == to && sync->target_top.id) {
            TRY(job_recognise_target(job, sync));
            TRY(sync_survey_target(sync, true));
        }
    return sync_count_room(&job->syncs, to, target, out);
}

/* `first` is the first of the parts that go to one partition. */
static int measure_partition(struct job *job, const struct sync *first, const struct source_access *access,
                             uint64_t wanted_spare, struct files_room *out)
{
    const struct partition_copy *copy = job->copy;
    struct free_room source, target;
    TRY(tree_free_room(&first->source, &source));
    TRY(tree_free_room(&first->target.tree, &target));
    target.bytes -= min_u64(target.bytes, copy->promised);
    *out = (struct files_room){.due = source.used_bytes + (copy->facts ? copy->facts->unshared : 0),
                               .holds_new = true,
                               .holds_both = true};
    /* Its files may take up more elsewhere, and be more than it says. */
    bool may_unfold = first->source.kind != first->target.tree.kind && first->source.kind->compresses;
    bool is_ample = target.inodes >= source.used_inodes || !first->target.tree.kind->has_fixed_inodes;
    if (may_unfold)
        return count_files(job, first->to, target, out);
    if (wanted_spare == UINT64_MAX || !is_ample || target.bytes < out->due + wanted_spare) {
        if (first->is_live && copy->follow)
            TRY(tree_flush(&first->source));
        if (!TRY(count_marks(copy, access, &first->origin, &out->due)) || target.bytes < 2 * out->due ||
            target.inodes < out->due / 128)
            return count_files(job, first->to, target, out);
    }
    out->spare = target.bytes - out->due;
    return 0;
}

/* By the parts as they were planned: the syncs' own have further holes by now. */
static int check_left_out(const struct job *job)
{
    const struct partition_copy *copy = job->copy;
    const struct sync *sync = job->syncs.items;
    for (size_t i = 0; copy->parts && i < copy->parts->count; i++) {
        const struct part *part = &copy->parts->items[i];
        if (part->from != copy->from->number)
            continue;
        TRY(part_check_covers(&sync->source, part, copy->excludes));
        TRY(part_check_targets_snapshots(&sync->source, &sync->target.tree, part, copy->excludes));
        sync++;
    }
    return 0;
}

int copy_files_measure(struct partition_copy *copy, uint64_t wanted_spare, struct files_room *out)
{
    AUTO(source_access_close) struct source_access access = {0};
    AUTO(job_release) struct job job = {0};
    job_begin(copy, &job);
    TRY(source_access_open(copy->source, copy->from, &access));
    TRY(job_match_features(&job, &access, false));
    TRY(job_open_source(&job, &access));
    TRY(job_open_targets(&job, false));
    TRY(check_left_out(&job));
    *out = (struct files_room){.holds_new = true, .holds_both = true, .spare = UINT64_MAX};
    FOR_EACH (destination, &job.destinations) {
        const struct sync *first = job.syncs.items;
        struct files_room room;
        while (first->to != destination->to)
            first++;
        TRY(measure_partition(&job, first, &access, wanted_spare, &room));
        if (out->holds_new && !out->missing_bytes && !out->missing_inodes) {
            out->partition = destination->to->number;
            out->missing_bytes = room.missing_bytes;
            out->missing_inodes = room.missing_inodes;
        }
        out->due = max_u64(out->due, room.due);
        out->new_bytes += room.new_bytes;
        out->holds_new &= room.holds_new;
        out->holds_both &= room.holds_both;
        out->spare = min_u64(out->spare, room.spare);
    }
    return 0;
}

int copy_files_check_room(const struct files_room *room)
{
    if (room->missing_bytes)
        return with_remedy(refuse("partition %u of the target is too small by %s", room->partition,
                                  format_size(room->missing_bytes).text),
                           "Delete files, or leave some out with --exclude. What the target already has of "
                           "those must be deleted there by hand.");
    if (room->missing_inodes)
        return with_remedy(refuse("partition %u of the target has %llu inodes too few", room->partition,
                                  (unsigned long long)room->missing_inodes),
                           "Delete files, or make a new clone, which gets enough.");
    return 0;
}
