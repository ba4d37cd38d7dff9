/* Giving each directory of the copy the source's entries. */
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "copy/files/attributes.h"
#include "copy/files/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct directory {
    struct handle source;
    struct directory_node *copy;
    char *name;
    bool is_thorough; /* everything below it is looked at, dirty or not */
};

struct directories {
    struct directory *items;
    size_t count;
};

static void directories_free(struct directories *directories)
{
    FOR_EACH (directory, directories)
        free(directory->name);
    free(directories->items);
}

static uint64_t hash_entries(const struct entries *entries)
{
    uint64_t sum = 1;
    FOR_EACH (entry, entries)
        sum += place_key(entry->handle.id, entry->name);
    return sum;
}

/* The directory that the copy has by that name, or is to have. NULL if there is none. */
static struct directory_node *find_place(struct sync *sync, struct handle parent, const char *name)
{
    uint64_t place = place_key(parent.id, name);
    struct directory_node *copy = node_find(&sync->manifest.directories, place);
    AUTO_CLOSE int fd = copy ? -1 : directory_find(&sync->target.tree, parent);
    struct handle present;
    struct stat found;
    if (copy || fstatat(fd, name, &found, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ||
        !S_ISDIR(found.st_mode) || handle_at(fd, name, &present) < 0)
        return copy;
    node_attach(&(copy = lookup_get(&sync->manifest.directories, place))->node, present, 0);
    copy->source = copy->entries_hash = 0;
    return copy;
}

/* Whether that place was last filled from this directory, and this directory last copied there. */
static bool is_home(struct sync *sync, struct handle source, const struct directory_node *copy)
{
    const struct home *home = lookup_find(&sync->manifest.homes, source.id);
    if (home || copy->source)
        return home && home->place == copy->node.key && copy->source == source.id;
    return sync->is_block_copy && handle_equal(source, node_handle(&copy->node));
}

/* Returns 1, or 0 if it is gone. */
static int place_child(struct sync *sync, int fd, const char *name, struct parent *parent,
                       struct directory *child)
{
    struct handle made;
    if (handle_at(fd, name, &child->source) < 0) {
        parent->is_complete = sync->has_all_directories = false;
        return source_trouble(sync, child->source.id);
    }
    bool are_alike = sync->source.kind == sync->target.tree.kind;
    bool is_subvolume = are_alike && id_is_subvolume(&sync->source, child->source.id);
    child->copy = parent->is_complete ? NULL : find_place(sync, parent->target, name);
    if (child->copy &&
        (!are_alike || id_is_subvolume(&sync->target.tree, child->copy->node.id) == is_subvolume) &&
        !(id_is_stub(&sync->source, child->source.id) && child->copy->source)) {
        child->is_thorough |= !is_home(sync, child->source, child->copy);
        return 1;
    }
    parent->is_complete &= TRY(target_create(&sync->target, parent->target, parent->takes_names ? name : NULL,
                                             &(struct stat){.st_mode = S_IFDIR}, NULL, is_subvolume, &made));
    child->copy = lookup_get(&sync->manifest.directories, place_key(parent->target.id, name));
    node_attach(&child->copy->node, made, NODE_NEW | NODE_EMPTY);
    child->copy->source = child->copy->entries_hash = 0;
    child->is_thorough = true;
    return 1;
}

/* Turns the source's entry into the copy's. Returns 0 where there is to be none. */
static int translate(struct sync *sync, const struct directory *directory, int fd, struct entry *entry,
                     struct parent *parent, struct directories *children)
{
    AUTO_FREE char *path = xformat("%s/%s", sync->path.data, entry->name);
    uint64_t id = entry->handle.id;
    if (selection_skips(&sync->selection, path, entry->is_directory))
        return 0;
    if (!entry->is_directory) {
        struct node *node = node_find(&sync->manifest.files, id);
        if (node && node->version && !directory->is_thorough && !extents_touch(&sync->dirty, id, 1))
            parent->is_complete = false;
        else if (!TRY(sync_file(sync, fd, entry->name, id, parent, &node)))
            return 0;
        /* A further link changes its ctime. */
        if (directory->copy->node.state & NODE_NEW)
            node->state |= NODE_TOUCHED;
        entry->handle = node_handle(node);
        return 1;
    }
    struct directory child = {.source = entry->handle, .is_thorough = directory->is_thorough};
    if (!TRY(place_child(sync, fd, entry->name, parent, &child)))
        return 0;
    entry->handle = node_handle(&child.copy->node);
    if (child.is_thorough && !id_is_stub(&sync->source, id)) {
        child.name = xstrdup(entry->name);
        *LIST_APPEND(children) = child;
    }
    return 1;
}

/* Adds what the copy alone has, and is to keep. Returns whether its entries then differ. */
static int add_kept(struct sync *sync, const struct directory *directory, const struct strings *unreadable,
                    struct entries *wanted)
{
    AUTO(entries_free) struct entries present = {0};
    struct handle handle = node_handle(&directory->copy->node);
    AUTO_CLOSE int fd = directory_find(&sync->target.tree, handle);
    const struct entries copied = *wanted;
    struct entries kept = {0};
    if (fd < 0 || entries_read(&sync->target.tree, handle, fd, &present) < 0)
        return target_failure(&sync->target, "list", handle);
    FOR_EACH (entry, &present) {
        if (entries_find(&copied, entry->name))
            continue;
        AUTO_FREE char *path = xformat("%s/%s", sync->path.data, entry->name);
        if (selection_skips(&sync->selection, path, entry->is_directory) ||
            (handle.id == sync->target.tree.top.id && streq(entry->name, "lost+found")) ||
            strings_contain(unreadable, entry->name) ||
            (entry->is_directory && paths_lie_under(sync->selection.spared, path)))
            *LIST_APPEND(&kept) = (struct entry){xstrdup(entry->name), entry->handle, entry->is_directory};
    }
    FOR_EACH (entry, &kept)
        *LIST_APPEND(wanted) = *entry;
    free(kept.items);
    return directory->copy->node.state & NODE_DEFERRED || hash_entries(wanted) != hash_entries(&present);
}

/* Returns whether the copy's entries have changed. */
static int sync_entries(struct sync *sync, const struct directory *directory, int fd, struct entries *entries,
                        struct directories *children)
{
    AUTO(strings_free) struct strings unreadable = {0};
    AUTO(text_free) struct text packed = {0};
    struct node *node = &directory->copy->node;
    struct parent parent = {node_handle(node), !sync->target.journal.path || node->state & NODE_EMPTY,
                            node->state & NODE_EMPTY};
    size_t kept = 0;
    FOR_EACH (entry, entries) {
        uint64_t id = entry->handle.id;
        if (TRY(translate(sync, directory, fd, entry, &parent, children)))
            continue;
        if (extents_touch(&sync->damaged, id, 1))
            strings_add(&unreadable, entry->name);
        free_pointer(&entry->name);
    }
    FOR_EACH (entry, entries)
        if (entry->name)
            entries->items[kept++] = *entry;
    entries->count = kept;
    node->state &= ~NODE_EMPTY & 0xff;
    uint64_t before = directory->copy->entries_hash;
    if ((directory->copy->entries_hash = hash_entries(entries)) == before)
        return 0;
    if (parent.is_complete)
        return 1;
    if (!TRY(add_kept(sync, directory, &unreadable, entries)))
        return 0;
    entries_pack(entries, &packed);
    TRY(send_change(sync, node, CHANGE_ENTRIES, 0, 0, packed.data, packed.size));
    return 1;
}

/* For a directory that the manifest does not vouch for. */
static bool has_attributes(struct sync *sync, const struct node *node, const struct text *wanted)
{
    AUTO(text_free) struct text present = {0};
    struct stat found;
    AUTO_CLOSE int fd =
        node->state & NODE_DEFERRED ? -1 : handle_open_as_fits(&sync->target.tree, node_handle(node), &found);
    const size_t access_time = 2 * sizeof(int64_t);
    return fd >= 0 && attributes_read(&sync->target.tree, node->id, fd, &found, &present) == 0 &&
           present.size == wanted->size &&
           memcmp(present.data + access_time, wanted->data + access_time, present.size - access_time) == 0;
}

static int sync_level(struct sync *sync, const struct directory *directory, struct directories *children)
{
    AUTO(entries_free) struct entries entries = {0};
    AUTO(text_free) struct text attributes = {0};
    struct node *node = &directory->copy->node;
    uint64_t id = directory->source.id;
    struct stat found;
    AUTO_CLOSE int fd = directory_open(&sync->source, directory->source, sync->path.data);
    if (fd < 0 || fstat(fd, &found) < 0 || source_attributes(sync, id, fd, &found, &attributes) < 0 ||
        entries_read(&sync->source, directory->source, fd, &entries) < 0) {
        sync->has_all_directories = false;
        return source_trouble(sync, id);
    }
    const struct attributes *fixed = (const void *)attributes.data;
    TRY(flags_check_portable(fixed->flags, sync->path.data));
    if (node->state & NODE_EMPTY) {
        struct stat unused;
        AUTO_CLOSE int copy = TRY(target_unlock(&sync->target, node_handle(node), false, &unused));
        if (attributes_set_flags(&sync->target.tree, copy, fixed) < 0)
            return target_failure(&sync->target, "set the flags of", node_handle(node));
    }
    /* A subvolume's state changes without its ctime. */
    bool is_subvolume = id_is_subvolume(&sync->source, id);
    bool is_current = node->version == file_version(&found) && directory->copy->source == id && !is_subvolume;
    if (is_subvolume)
        selection_add_subvolume(&sync->selection, sync->path.data);
    uint64_t entries_before = directory->copy->entries_hash;
    if (TRY(sync_entries(sync, directory, fd, &entries, children)) ||
        (!(is_current && entries_before == directory->copy->entries_hash) &&
         !has_attributes(sync, node, &attributes)))
        TRY(send_attributes(sync, node, &attributes));
    node->version = settled_version(sync, id, &found);
    directory->copy->source = id;
    ((struct home *)lookup_get(&sync->manifest.homes, id))->place = node->key;
    return 0;
}

static int sync_directory(struct sync *sync, const struct directory *directory, unsigned depth)
{
    AUTO(directories_free) struct directories children = {0};
    TRY(check_depth(&sync->source, depth, sync->path.data));
    TRY(sync_level(sync, directory, &children));
    size_t size = sync->path.size;
    FOR_EACH (child, &children) {
        sync->path.size = size;
        text_format(&sync->path, "/%s", child->name);
        TRY(sync_directory(sync, child, depth + 1));
    }
    return 0;
}

int sync_find_top(struct sync *sync)
{
    struct handle top;
    if (patterns_hide(sync->selection.excludes, sync->part.directory + streq(sync->part.directory, "/"),
                      true) ||
        !TRY(directory_reach(&sync->source, sync->part.from_path, &top)))
        top = (struct handle){0};
    sync->must_walk |= sync->source_top.id && !handle_equal(top, sync->source_top);
    sync->source_top = top;
    return 0;
}

static int start_at_top(struct sync *sync, struct directory *out)
{
    *out = (struct directory){.source = sync->source_top};
    sync->path.size = 0;
    text_add_string(&sync->path, sync->part.from_path);
    out->copy = find_place(sync, sync->target_top, "");
    return out->copy ? 0 : target_failure(&sync->target, "open", sync->target_top);
}

int sync_everything(struct sync *sync)
{
    struct directory top;
    TRY(start_at_top(sync, &top));
    top.is_thorough = sync->has_all_directories = true;
    return sync_directory(sync, &top, 0);
}

/* Returns 0 if it is left out, or has moved. In that case a directory above it is dirty, and leads to it. */
static int sync_path(struct sync *sync, const char *path)
{
    AUTO(strings_free) struct strings names = {0};
    struct directory directory;
    if (!path_lies_in(path, sync->part.from_path))
        return 1; /* it is another part's */
    TRY(start_at_top(sync, &directory));
    strings_split(&names, path + strlen(sync->part.from_path), "/");
    FOR_EACH (name, &names) {
        AUTO_CLOSE int fd = directory_open(&sync->source, directory.source, sync->path.data);
        text_format(&sync->path, "/%s", *name);
        if (fd < 0 || handle_at(fd, *name, &directory.source) < 0)
            return errno_is_gone() ? 0 : source_trouble(sync, directory.source.id);
        if (selection_skips(&sync->selection, sync->path.data, true) ||
            !(directory.copy = find_place(sync, node_handle(&directory.copy->node), *name)) ||
            !is_home(sync, directory.source, directory.copy))
            return 0;
    }
    TRY(sync_directory(sync, &directory, (unsigned)names.count));
    return 1;
}

static bool is_unchanged(struct sync *sync, int fd, uint64_t id, const struct stat *found)
{
    const struct node *copy = copied_node(&sync->manifest, id, true);
    struct handle source;
    bool is_current = false;
    if (lookup_find(&sync->manifest.homes, id))
        return copy && copy->version == file_version(found);
    return handle_at(fd, "", &source) == 0 && twin_find(sync, source, found, &is_current) && is_current;
}

/* Returns as sync_dirty() does. */
static int sync_inode(struct sync *sync, struct handle source)
{
    AUTO_CLOSE int fd = handle_open(&sync->source, source, O_PATH);
    uint64_t id = source.id;
    char path[PATH_MAX] = {0};
    struct stat found;
    struct node *node;
    /* The inode table has it in use. Where it cannot have gone since, only its name can reach it. */
    if (fd < 0 || fstat(fd, &found) < 0)
        return errno == ESTALE && (sync->is_last_round || !sync->is_live) ? 0
               : source_trouble(sync, id) == 0                            ? 1
                                                                          : ERROR_FAILED;
    if (!S_ISDIR(found.st_mode) && found.st_nlink)
        TRY(sync_file(sync, fd, "", id, NULL, &node));
    if (!S_ISDIR(found.st_mode) || !found.st_nlink || is_unchanged(sync, fd, id, &found))
        return 1;
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof(path) - 1);
    if (length < 0 || length == sizeof(path) - 1 || !starts_with(path, sync->source.path))
        return 0;
    if (!TRY(sync_path(sync, path + strlen(sync->source.path))))
        extents_add(&sync->again, id, 1);
    return 1;
}

int sync_dirty(struct sync *sync)
{
    const struct home *home = lookup_find(&sync->manifest.homes, sync->source_top.id);
    if (*sync->part.from_path && (!home || home->place != place_key(sync->target_top.id, "")))
        return 0;
    FOR_EACH (path, &sync->revisit)
        TRY(sync_path(sync, *path));
    strings_free(&sync->revisit);
    extents_tidy(&sync->dirty);
    /* Only ext has dirty inodes, and opens one without its generation. */
    FOR_EACH (range, &sync->dirty)
        for (uint64_t id = range->start; id < range->end; id++)
            if (!TRY(sync_inode(sync, (struct handle){id, 0})))
                return 0;
    return 1;
}

static void handles_free(struct handles *handles)
{
    free(handles->items);
}

int sync_listed(struct sync *sync)
{
    AUTO(handles_free) struct handles changed = {0};
    if (!list_changed(sync, &changed))
        return 0;
    FOR_EACH (inode, &changed)
        extents_add(&sync->dirty, inode->id, 1);
    /* A subvolume's state changes without its ctime. The list may grow meanwhile. */
    for (size_t i = 0; i < sync->selection.subvolumes.count; i++)
        TRY(sync_path(sync, sync->selection.subvolumes.items[i]));
    FOR_EACH (inode, &changed)
        if (!TRY(sync_inode(sync, *inode)))
            return 0;
    return sync->has_all_directories;
}
