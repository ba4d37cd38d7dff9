/* Finding a round's changes in the kernel's list of inodes, which is far quicker to get than a walk. */
#include "copy/files/sync.h"

struct listing {
    const struct sync *sync;
    uint64_t subvolume;
    size_t limit;
    struct handles *changed;
    bool has_failed;
};

static void compare_inode(void *context, const struct stat *found, uint64_t generation)
{
    struct listing *listing = context;
    uint64_t id = id_of(&listing->sync->source, listing->subvolume, found->st_ino);
    listing->has_failed |= !id || listing->changed->count >= listing->limit;
    const struct node *copy = copied_node(&listing->sync->manifest, id, S_ISDIR(found->st_mode));
    if (!listing->has_failed && (!copy || copy->version != file_version(found)))
        *LIST_APPEND(listing->changed) = (struct handle){id, generation};
}

static bool list_subvolume(struct listing *listing, uint64_t id)
{
    const struct tree *source = &listing->sync->source;
    listing->subvolume = id_subvolume(source, id);
    return source->kind->ask_inodes(source->fd, listing->subvolume, compare_inode, listing) &&
           !listing->has_failed;
}

bool list_changed(struct sync *sync, struct handles *out)
{
    const struct lookup *homes = &sync->manifest.homes;
    struct listing listing = {.sync = sync,
                              .limit = sync->manifest.files.count / CHANGED_SHARE + CHANGED_ALLOWANCE,
                              .changed = out};
    if (!list_subvolume(&listing, sync->source_top.id))
        return false;
    /* A new subvolume has changed its directory, which leads to it. */
    for (size_t i = 0; i < homes->count; i++) {
        uint64_t id = ((const struct home *)lookup_at(homes, i))->source;
        if (id != sync->source_top.id && id_is_subvolume(&sync->source, id) && !list_subvolume(&listing, id))
            return false;
    }
    return true;
}
