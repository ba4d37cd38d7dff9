/* What a round notes of each file: a change to make, its version, or trouble in reading it. */
#include "bootshift/base/units.h"
#include "bootshift/fs/tree.h"
#include "copy/files/sync.h"

#include <errno.h>

int source_failure(const struct sync *sync, uint64_t id)
{
    AUTO_FREE char *path = inode_name(&sync->source, id);
    return with_remedy(fail_errno("cannot read %s on %s", path, sync->source.name), RESCUE_REMEDY);
}

int send_change(struct sync *sync, struct node *node, enum change_kind kind, uint64_t offset, uint64_t length,
                const void *data, size_t size)
{
    if (sync->target.journal.path && (!(node->state & NODE_NEW) || kind == CHANGE_ENTRIES))
        node->state |= NODE_DEFERRED;
    node->state |= NODE_TOUCHED;
    return target_change(&sync->target, node->state & NODE_DEFERRED, kind, node_handle(node), offset, length,
                         data, size);
}

/* How far apart two changes can be that get the same ctime. */
int64_t tick_of(const struct stat *found)
{
    return found->st_ctim.tv_nsec ? SECOND / 50 : 2 * SECOND;
}

uint64_t settled_version(struct sync *sync, uint64_t id, const struct stat *found)
{
    /* A long write sets ctime before its data lands, and mmap sets it only for a page that was clean. */
    int64_t slack = tick_of(found) + (sync->is_frozen ? 0 : SECOND), changed = change_time(found);
    if (!sync->is_live || changed < sync->round_began - slack || changed > epoch_nanoseconds() + slack)
        return file_version(found);
    extents_add(&sync->again, id, 1);
    return 0;
}

int source_trouble(struct sync *sync, uint64_t id)
{
    if (errno_is_gone() && sync->is_live && !sync->is_frozen && !(errno == ESTALE && sync->copy->rescue)) {
        /* That may also mean unreadable. The next round tells. */
        if (errno == ESTALE) {
            sync->has_missed = true;
            extents_add(&sync->again, id, 1);
        }
        return 0;
    }
    if (sync->copy->rescue) {
        extents_add(&sync->damaged, id, 1);
        return 0;
    }
    if (!sync->is_frozen)
        return source_failure(sync, id);
    /* Naming it takes a walk, for which writers must not wait. */
    sync->unreadable = id;
    sync->unreadable_error = errno;
    return fail_errno("cannot read a file on %s", sync->source.name);
}
