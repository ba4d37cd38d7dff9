/* When two directories that have not changed since the last copy may still differ in their names. */
#include "bootshift/base/file.h"
#include "copy/files/sync.h"

#include <fcntl.h>

uint64_t hash_patterns(const struct strings *patterns)
{
    uint64_t sum = 0;
    if (patterns)
        FOR_EACH (pattern, patterns)
            sum += place_key(0, *pattern);
    return sum;
}

/* Of the names that fsck has given to what had lost its own. 0 for none. */
static uint64_t hash_lost_and_found(const struct tree *tree)
{
    AUTO(entries_free) struct entries entries = {0};
    AUTO_CLOSE int fd = openat(tree->fd, "lost+found", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct handle handle;
    uint64_t sum = 0;
    if (fd >= 0 && handle_at(fd, "", &handle) == 0 && entries_read(tree, handle, fd, &entries) == 0)
        FOR_EACH (entry, &entries)
            sum += place_key(0, entry->name);
    return sum;
}

/* fsck moves and removes names, and leaves their directories their times. At boot its clock may be behind. */
static bool has_met_fsck(const struct sync *sync)
{
    const struct partition_copy *copy = sync->copy;
    if (filesystem_history(copy->source, copy->from).checked_at != sync->origin.history.checked_at ||
        filesystem_history(copy->target, sync->to).checked_at > sync->origin.sealed / 1000000000)
        return true;
    bool copies_top = !*sync->part.from_path && !*sync->part.to_path;
    if (copies_top && selection_skips(&sync->selection, "/lost+found", true))
        return false;
    uint64_t of_target = hash_lost_and_found(&sync->target.tree);
    return (copies_top || of_target) && of_target != hash_lost_and_found(&sync->source);
}

void sync_doubt_names(struct sync *sync)
{
    if (sync->origin.excluded == hash_patterns(sync->selection.excludes) && !sync->origin.is_damaged &&
        !has_met_fsck(sync))
        return;
    sync->must_walk = true;
    for (size_t i = 0; i < sync->manifest.directories.count; i++)
        ((struct directory_node *)lookup_at(&sync->manifest.directories, i))->entries_hash = 0;
}
