#include "copy/files/job.h"

#include "bootshift/base/error.h"
#include "copy/files/left_out.h"

#include <stdlib.h>
#include <string.h>

static void add_sync(struct job *job, const struct part *part, const struct partition *to)
{
    struct sync *sync = LIST_APPEND(&job->syncs);
    *sync = (struct sync){.copy = job->copy, .to = to, .manifest = manifest_new()};
    part_copy(part, &sync->part);
    if (!job_destination(job, sync))
        *LIST_APPEND(&job->destinations) = (struct destination){to, PRIVATE_MOUNT_CLOSED};
}

void job_begin(struct partition_copy *copy, struct job *out)
{
    *out = (struct job){.copy = copy, .source = PRIVATE_MOUNT_CLOSED};
    if (copy->parts)
        FOR_EACH (part, copy->parts)
            if (part->from == copy->from->number)
                add_sync(out, part, table_find(copy->target_table, part->to));
    if (!out->syncs.count)
        add_sync(out, &(struct part){.directory = "/", .from_path = "", .to_path = ""}, copy->to);
}

const struct destination *job_destination(const struct job *job, const struct sync *sync)
{
    FOR_EACH (destination, &job->destinations)
        if (destination->to == sync->to)
            return destination;
    return NULL;
}

static void sync_free(struct sync *sync)
{
    target_close(&sync->target);
    tree_close(&sync->source);
    selection_free(&sync->selection);
    manifest_free(&sync->manifest);
    strings_free(&sync->revisit);
    strings_free(&sync->spared);
    versions_free(&sync->twins);
    struct extents *sets[] = {&sync->inodes, &sync->edited,  &sync->dirty,     &sync->again,
                              &sync->marks,  &sync->damaged, &sync->unexamined};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        extents_free(sets[i]);
    free(sync->queue.items);
    free(sync->buffers);
    text_free(&sync->path);
    part_free(&sync->part);
}

void job_release(struct job *job)
{
    FOR_EACH (sync, &job->syncs)
        sync_free(sync);
    FOR_EACH (destination, &job->destinations)
        private_mount_release(&destination->mount);
    private_mount_release(&job->source);
    free(job->syncs.items);
    free(job->destinations.items);
}

char *sync_state_name(const struct sync *sync, const char *name)
{
    return xformat("%s%s", name, sync->part.key);
}

char *sync_state_file(const struct sync *sync, const char *name)
{
    return xformat("%s/" COPY_STATE_NAME "/%s%s", sync->target.tree.path, name, sync->part.key);
}

uint64_t manifest_id(const char *source, const struct origin *origin)
{
    return origin->manifest ? place_key(origin->manifest, source) : 0;
}

static void select_files(struct sync *sync)
{
    struct part *part = &sync->part;
    if (part->converts || sync->source.kind != sync->target.tree.kind) {
        part_leave_snapshots(part, sync->source.path, part->from_path);
        part_leave_snapshots(part, sync->target.tree.path, part->to_path);
    }
    part_leave_lost_and_found(part, &sync->source, &sync->target.tree);
    if (sync->copy->spared)
        strings_append(&sync->spared, sync->copy->spared);
    FOR_EACH (hole, &part->holes)
        strings_format(&sync->spared, "%s%s", part->from_path, *hole);
    sync->selection = (struct selection){.excludes = sync->copy->excludes, .spared = &sync->spared};
    selection_narrow(&sync->selection, part->from_path, part->directory);
}

/* The copy would replace a plain directory where the source has a subvolume, and the mount point with it. */
static int make_mount_point(struct sync *sync, const char *path)
{
    const struct part *part = &sync->part;
    bool has_subvolumes =
        sync->source.path && sync->source.kind == sync->target.tree.kind && sync->source.kind->has_subvolumes;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *from = xformat("%s%.*s", part->from_path, (int)(end - path), path);
        AUTO_FREE char *to = xformat("%s%.*s", part->to_path, (int)(end - path), path);
        struct handle found;
        bool is_subvolume = has_subvolumes && *end && TRY(directory_reach(&sync->source, from, &found)) &&
                            id_is_subvolume(&sync->source, found.id);
        TRY(target_make_directory(&sync->target, to, is_subvolume));
    }
    return 0;
}

static int open_target(struct sync *sync, const char *top, bool writable)
{
    const struct medium *disk = sync->copy->target;
    const struct part *part = &sync->part;
    TRY(target_open(top, disk->path, part->key, &sync->target));
    if (sync->target.tree.kind->has_disk_addresses)
        sync->target.read_back.disk = region_of(disk, sync->to);
    if (writable)
        TRY(target_make_directory(&sync->target, part->to_path, part->makes_subvolume));
    for (size_t i = 0; writable && i < part->mount_points.count; i++)
        TRY(make_mount_point(sync, part->mount_points.items[i]));
    if (sync->source.path) {
        select_files(sync);
        TRY(sync_find_top(sync));
    }
    if (!TRY(directory_reach(&sync->target.tree, part->to_path, &sync->target_top))) {
        sync->target_top = (struct handle){0};
        return 0;
    }
    AUTO_FREE char *place = part_origin_place(part, top);
    return origin_read(place, &sync->origin);
}

int job_open_targets(struct job *job, bool writable)
{
    const struct partition_copy *copy = job->copy;
    FOR_EACH (destination, &job->destinations) {
        bool compresses = writable && filesystem_kind(destination->to->fs.type)->compresses;
        TRY(private_mount_open(copy->target, destination->to, writable, compresses ? copy->compression : NULL,
                               &destination->mount));
    }
    FOR_EACH (sync, &job->syncs)
        TRY(open_target(sync, job_destination(job, sync)->mount.path, writable));
    return 0;
}

int job_close_targets(struct job *job)
{
    FOR_EACH (sync, &job->syncs)
        target_close(&sync->target);
    FOR_EACH (destination, &job->destinations)
        TRY(private_mount_close(&destination->mount));
    return 0;
}

int job_open_source(struct job *job, const struct source_access *access)
{
    const struct partition_copy *copy = job->copy;
    TRY(copy_files_check_kernel());
    TRY(private_mount_open(copy->source, copy->from, false, NULL, &job->source));
    FOR_EACH (sync, &job->syncs) {
        struct free_room room;
        TRY(tree_open(job->source.path, copy->source->path, &sync->source));
        TRY(tree_free_room(&sync->source, &room));
        sync->source_node = job->source.node;
        sync->disk = sync->source.kind->is_read_from_disk && !copy->rescue ? &access->region : NULL;
        sync->is_live = access->mount && access->mount->writable;
        /* Whatever the size of the data, its hashes take up a few MiB. */
        sync->large_size = max_u64(2 * MIB, room.used_bytes / 8192);
        for (sync->least_chunk = 16 * KIB;
             sync->least_chunk < MIB && room.used_bytes / sync->least_chunk > MIB / 2;)
            sync->least_chunk *= 2;
        sync->buffers = xalloc_aligned(2 * MIB);
    }
    return 0;
}

int job_recognise_target(const struct job *job, struct sync *sync)
{
    const struct partition_copy *copy = job->copy;
    const struct filesystem *filesystem = sync->target.tree.kind;
    AUTO_FREE char *path = sync_state_file(sync, MANIFEST);
    struct region source = region_of(copy->source, copy->from), target = region_of(copy->target, sync->to);
    bool may_be_twins = filesystem == sync->source.kind && !*sync->part.from_path && !*sync->part.to_path;
    sync->has_manifest =
        TRY(manifest_load(path, manifest_id(copy->from->fs.uuid, &sync->origin), &sync->manifest));
    sync->is_block_copy =
        may_be_twins && filesystem->are_twins && TRY(filesystem->are_twins(&source, &target));
    bool is_alone = copy->follow || copy->target->writable;
    if (sync->is_block_copy && is_alone)
        TRY(baseline_load_shared(sync->target.tree.path, sync->to->fs.uuid, copy->from->fs.uuid,
                                 &sync->twins));
    /* With neither list, nothing but a comparison shows which files somebody has changed. */
    sync->knows_edits = is_alone && (sync->has_manifest || sync->twins.count);
    sync->adopts = !sync->has_manifest && !sync->is_block_copy;
    sync->target_node = job_destination(job, sync)->mount.node;
    return 0;
}

static int match_features(const struct partition_copy *copy, const struct partition *to,
                          const struct source_access *access, bool writes)
{
    const struct filesystem *filesystem = filesystem_kind(to->fs.type);
    struct region region = region_of(copy->target, to);
    AUTO(users_free) struct users mounted = {0};
    if (!filesystem->match_features || filesystem != filesystem_kind(copy->from->fs.type) ||
        !TRY(with_context(filesystem->match_features(&access->region, &region, false), "partition %u",
                          to->number)))
        return 0;
    if (TRY(partition_mount_find(copy->target, to, &mounted)))
        return with_remedy(refuse("partition %u of %s needs a feature of the source's, and is mounted",
                                  to->number, copy->target->path),
                           "Unmount it.");
    return writes ? filesystem->match_features(&access->region, &region, true) : 0;
}

int job_match_features(const struct job *job, const struct source_access *access, bool writes)
{
    FOR_EACH (destination, &job->destinations)
        TRY(match_features(job->copy, destination->to, access, writes));
    return 0;
}
