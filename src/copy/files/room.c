/* Counting the room that a surveyed target has, and the room that the source's files need. */
#include "bootshift/base/units.h"
#include "bootshift/fs/tree.h"
#include "copy/files/sync.h"

#include <sys/statvfs.h>

struct counting {
    struct sync *sync;
    uint64_t bytes, inodes, due_bytes, due_inodes, new_bytes;
};

static int count_inode(void *context, const struct visit *visit)
{
    struct counting *counting = context;
    struct sync *sync = counting->sync;
    const struct stat *found = &visit->found;
    if (sync_skips(sync, &sync->source, visit, visit->path))
        return 1;
    bool is_directory = S_ISDIR(found->st_mode), is_current = false;
    const struct node *node = is_directory ? NULL : node_find(&sync->manifest.files, visit->id);
    bool is_there = node || (is_directory && lookup_find(&sync->manifest.homes, visit->id));
    struct handle source;
    if (is_there)
        is_current = is_directory || node->version == file_version(found);
    else if (sync->is_block_copy && handle_at(visit->directory, visit->name, &source) == 0)
        is_there = twin_find(sync, source, found, &is_current);
    bool counts = is_directory || found->st_nlink == 1;
    counting->bytes += room_of(found);
    counting->inodes += counts;
    counting->due_bytes += is_current ? 0 : room_of(found);
    counting->new_bytes += is_there || sync->adopts ? 0 : room_of(found);
    counting->due_inodes += !is_there;
    return 0;
}

int tree_free_room(const struct tree *tree, struct free_room *out)
{
    struct statvfs usage;
    if (fstatvfs(tree->fd, &usage) < 0)
        return fail_errno("cannot measure the filesystem on %s", tree->name);
    /* ext4 keeps 2%, and at most 16 MiB, from root too. The rest is for directories, the manifest and the
     * baseline. */
    uint64_t size = (uint64_t)usage.f_blocks * usage.f_frsize,
             free = (uint64_t)usage.f_bfree * usage.f_frsize;
    uint64_t files = usage.f_files - usage.f_ffree;
    uint64_t reserve =
        min_u64(size / 50, 16 * MIB) + MIB + (tree->kind->counts_files ? files * 128 : size / 100);
    *out = (struct free_room){
        .used_bytes = size - free,
        .used_inodes = files,
        .bytes = free - min_u64(free, reserve),
        .inodes = tree->kind->has_fixed_inodes ? usage.f_ffree - min_u64(usage.f_ffree, 16) : UINT32_MAX};
    return 0;
}

int sync_count_room(const struct syncs *syncs, const struct partition *to, struct free_room target,
                    struct files_room *out)
{
    const struct sync *first = syncs->items;
    struct counting counting = {0};
    struct free_room source, reclaimable = {0};
    TRY(tree_free_room(&first->source, &source));
    source.used_bytes += first->copy->facts ? first->copy->facts->unshared : 0;
    FOR_EACH (sync, syncs) {
        if (sync->to != to || !sync->source_top.id)
            continue;
        counting.sync = sync;
        TRY(inodes_walk_below(&sync->source, sync->source_top, sync->part.from_path, true, count_inode,
                              &counting));
        reclaimable.bytes += sync->reclaimable_bytes;
        reclaimable.inodes += sync->reclaimable_inodes;
    }
    /* Shared and compressed data count in full in each file, but not on the disk. */
    if (first->source.kind == filesystem_kind(to->fs.type) &&
        (counting.bytes > source.used_bytes || reclaimable.bytes > target.used_bytes)) {
        counting.new_bytes = 0;
        counting.bytes = min_u64(counting.bytes, source.used_bytes);
        counting.due_bytes = min_u64(counting.due_bytes, counting.bytes);
    }
    uint64_t bytes = target.bytes + min_u64(reclaimable.bytes, target.used_bytes),
             inodes = target.inodes + reclaimable.inodes;
    *out = (struct files_room){.due = counting.due_bytes,
                               .new_bytes = counting.new_bytes,
                               .missing_bytes = counting.bytes - min_u64(counting.bytes, bytes),
                               .missing_inodes = counting.inodes - min_u64(counting.inodes, inodes),
                               .holds_new = min_u64(counting.new_bytes, counting.due_bytes) <= target.bytes &&
                                            counting.due_inodes <= target.inodes,
                               .holds_both =
                                   counting.due_bytes <= target.bytes && counting.due_inodes <= target.inodes,
                               .spare = target.bytes - min_u64(target.bytes, counting.due_bytes)};
    return 0;
}
