/* Finding or making the copy of each file, and filling them in the order in which they lie on the source. */
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/tree.h"
#include "copy/files/attributes.h"
#include "copy/files/layout.h"
#include "copy/files/swap_file.h"
#include "copy/files/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define QUEUE_LIMIT 65536
#define PAGE 4096
#define WINDOW ((size_t)(512 * KIB))
#define WINDOW_COUNT 6             /* enough that the card never idles */
#define ON_DISK_AGE (120 * SECOND) /* with data=journal, newer data may be in the journal alone */

bool is_near_instant(const struct sync *sync, const struct stat *found)
{
    return sync->origin.was_live && llabs(change_time(found) - sync->origin.instant) <= tick_of(found);
}

bool twin_find(struct sync *sync, struct handle source, const struct stat *found, bool *is_current)
{
    struct handle handle;
    struct stat twin;
    if (!extents_touch(&sync->inodes, source.id, 1))
        return false;
    AUTO_CLOSE int fd = handle_open(&sync->target.tree, source, O_PATH);
    if (fd < 0 || fstat(fd, &twin) < 0 || handle_at(fd, "", &handle) < 0 || !handle_equal(handle, source) ||
        (twin.st_mode ^ found->st_mode) & S_IFMT)
        return false;
    *is_current = file_version(&twin) == file_version(found) && !is_near_instant(sync, found);
    return true;
}

int source_attributes(const struct sync *sync, uint64_t id, int fd, const struct stat *found,
                      struct text *out)
{
    if (attributes_read(&sync->source, id, fd, found, out) < 0)
        return -1;
    struct attributes *fixed = (void *)out->data;
    if (id == sync->source_top.id && (*sync->part.from_path || *sync->part.to_path))
        fixed->is_default = fixed->is_read_only = 0;
    if (sync->source.kind == sync->target.tree.kind)
        return 0;
    attributes_make_common(out);
    /* Swap needs blocks that stay where they are. */
    if (sync->target.tree.kind->never_overwrites && S_ISREG(found->st_mode) && swap_file_is(fd, found))
        fixed->flags |= FS_NOCOW_FL;
    return 0;
}

int send_attributes(struct sync *sync, struct node *node, const struct text *attributes)
{
    const struct attributes *fixed = (const void *)attributes->data;
    /* Locks are set at the very end, which may be another run's. */
    if (sync->target.journal.path && (fixed->flags & LOCK_FLAGS || fixed->is_read_only || fixed->is_default))
        node->state |= NODE_DEFERRED;
    return send_change(sync, node, CHANGE_ATTRIBUTES, 0, 0, attributes->data, attributes->size);
}

static int fill_opened(struct sync *sync, struct node *node, struct handle source, int fd,
                       const struct stat *found, const char *whole)
{
    AUTO(text_free) struct text attributes = {0};
    if (source_attributes(sync, source.id, fd, found, &attributes) < 0)
        return source_trouble(sync, source.id);
    const struct attributes *fixed = (const void *)attributes.data;
    if (flags_check_portable(fixed->flags, "") < 0) {
        AUTO_FREE char *path = inode_name(&sync->source, source.id);
        return flags_check_portable(fixed->flags, path);
    }
    if (S_ISREG(found->st_mode)) {
        if (node->state & NODE_EMPTY && sync->target.tree.kind->flags_need_empty_file) {
            struct stat unused;
            AUTO_CLOSE int copy = TRY(target_unlock(&sync->target, node_handle(node), false, &unused));
            if (attributes_set_flags(&sync->target.tree, copy, fixed) < 0)
                return target_failure(&sync->target, "set the flags of", node_handle(node));
        }
        TRY(sync_content(sync, node, source, fd, found, whole));
    }
    TRY(send_attributes(sync, node, &attributes));
    node->version = extents_touch(&sync->damaged, source.id, 1) ? 0 : settled_version(sync, source.id, found);
    return 0;
}

/* Where a small file's content lies, if it is in one piece. */
static void locate(const struct sync *sync, int fd, const struct stat *found, struct queued_file *file)
{
    AUTO(layout_free) struct layout layout = {0};
    file->version = file_version(found);
    file->address = file->size = 0;
    if (layout_read(&sync->source, fd, found, &layout) < 0 || !layout.pieces.count)
        return;
    file->address = layout.pieces.items[0].address;
    if (layout.pieces.items[0].size == (uint64_t)found->st_size &&
        (uint64_t)found->st_size <= WINDOW - PAGE &&
        (!sync->is_live || change_time(found) < sync->round_began - ON_DISK_AGE))
        file->size = (uint32_t)found->st_size;
}

static int fill(struct sync *sync, const struct queued_file *file, const char *whole)
{
    struct node *node = node_find(&sync->manifest.files, file->source.id);
    struct queued_file now = {0};
    struct stat found, copy;
    TRY(interrupt_check());
    AUTO_CLOSE int fd = handle_open_as_fits(&sync->source, file->source, &found);
    if (fd < 0)
        return source_trouble(sync, file->source.id);
    /* A handle of generation 0 opens any file that has taken the number since. */
    if (!node || (sync->is_live && !S_ISREG(found.st_mode) &&
                  (handle_stat(&sync->target.tree, node_handle(node), &copy) < 0 || S_ISREG(copy.st_mode))))
        return 0;
    if (whole && sync->is_live) {
        locate(sync, fd, &found, &now);
        if (now.version != file->version || now.address != file->address || !now.size)
            whole = NULL;
    }
    return fill_opened(sync, node, file->source, fd, &found, whole);
}

/* Small files that lie close together, read from the disk at one go. */
struct window {
    struct task task;
    const struct region *disk;
    char *data;
    uint64_t start, size;
    size_t end; /* the first file in the queue after it */
};

static int read_window(void *context)
{
    const struct window *window = context;
    struct fs_reader reader = region_reader(window->disk);
    return reader.read(reader.context, window->data, (size_t)window->size, window->start);
}

/* Has the kernel start on a new file that no window covers. */
static void read_ahead(struct sync *sync, const struct queued_file *file)
{
    const struct node *node = node_find(&sync->manifest.files, file->source.id);
    struct stat found;
    if (!file->address || !node || !(node->state & NODE_EMPTY))
        return;
    AUTO_CLOSE int fd = handle_open_as_fits(&sync->source, file->source, &found);
    if (fd >= 0)
        posix_fadvise(fd, 0, 2 * WINDOW, POSIX_FADV_WILLNEED);
}

static void start_window(struct sync *sync, size_t first, struct window *window)
{
    const struct queued_file *files = sync->queue.items;
    window->size = 0;
    window->end = first + 1;
    if (first >= sync->queue.count)
        return;
    if (!files[first].size) {
        read_ahead(sync, &files[first]);
        return;
    }
    window->start = round_down(files[first].address, PAGE);
    for (window->end = first; window->end < sync->queue.count && files[window->end].size; window->end++) {
        const struct queued_file *file = &files[window->end];
        uint64_t size = round_up(file->address + file->size, PAGE) - window->start;
        if (size > WINDOW || file->address > window->start + window->size + 2 * CHEAP_GAP)
            break;
        window->size = max_u64(window->size, size);
    }
    task_start(&window->task, read_window, window);
}

static int compare_addresses(const void *a, const void *b)
{
    const struct queued_file *first = a, *second = b;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return (first->source.id > second->source.id) - (first->source.id < second->source.id);
}

static int fill_queued(struct sync *sync, struct window *windows)
{
    size_t unread = 0;
    for (struct window *window = windows; window < windows + WINDOW_COUNT; unread = window++->end)
        start_window(sync, unread, window);
    for (size_t next = 0, turn = 0; next < sync->queue.count; turn++) {
        struct window *window = &windows[turn % WINDOW_COUNT];
        /* If it fails, each file is read by itself, and the bad one named. */
        bool is_read = window->size && task_finish(&window->task) == 0;
        for (; next < window->end; next++) {
            const struct queued_file *file = &sync->queue.items[next];
            TRY(fill(sync, file, is_read ? window->data + (file->address - window->start) : NULL));
        }
        start_window(sync, unread, window);
        unread = window->end;
    }
    return 0;
}

int sync_queued(struct sync *sync)
{
    if (!sync->queue.count)
        return 0;
    AUTO_FREE char *memory = xalloc_aligned(WINDOW_COUNT * WINDOW);
    struct window windows[WINDOW_COUNT];
    for (size_t i = 0; i < WINDOW_COUNT; i++)
        windows[i] = (struct window){.disk = sync->disk, .data = memory + i * WINDOW};
    qsort(sync->queue.items, sync->queue.count, sizeof(*sync->queue.items), compare_addresses);
    int status = fill_queued(sync, windows);
    for (size_t i = 0; i < WINDOW_COUNT; i++)
        task_release(&windows[i].task);
    free_pointer(&sync->queue.items);
    sync->queue.count = 0;
    return status;
}

static int enqueue(struct sync *sync, struct node *node, struct handle source, const struct stat *found)
{
    struct queued_file file = {.source = source};
    struct stat opened;
    node->state |= NODE_VISITED;
    node->version = 0;
    if (sync->disk && S_ISREG(found->st_mode) && found->st_size && !sync->is_frozen) {
        AUTO_CLOSE int fd = handle_open_as_fits(&sync->source, source, &opened);
        if (fd >= 0 && S_ISREG(opened.st_mode))
            locate(sync, fd, &opened, &file);
    }
    *LIST_APPEND(&sync->queue) = file;
    return sync->queue.count >= QUEUE_LIMIT ? sync_queued(sync) : 0;
}

/* Whether a change of content and attributes can make that inode of the target into this file. */
static bool can_become(const struct sync *sync, struct handle target, const struct stat *found,
                       const char *link)
{
    char present[PATH_MAX] = {0};
    struct stat copy;
    AUTO_CLOSE int fd = handle_open(&sync->target.tree, target, O_PATH);
    return fd >= 0 && fstat(fd, &copy) == 0 && !((copy.st_mode ^ found->st_mode) & S_IFMT) &&
           copy.st_rdev == found->st_rdev &&
           (!S_ISLNK(copy.st_mode) ||
            (readlinkat(fd, "", present, sizeof(present) - 1) > 0 && streq(present, link)));
}

static bool find_namesake(const struct sync *sync, const struct parent *parent, const char *name,
                          struct handle *out)
{
    AUTO_CLOSE int fd = directory_find(&sync->target.tree, parent->target);
    struct stat found;
    return fstatat(fd, name, &found, AT_SYMLINK_NOFOLLOW) == 0 && found.st_nlink == 1 &&
           handle_at(fd, name, out) == 0;
}

/* A file whose subvolume is made anew under another name can get no link there, but can share its blocks. */
static int share_with_earlier(struct sync *sync, struct handle earlier, struct node *node)
{
    struct stat found;
    AUTO_CLOSE int from = handle_open_as_fits(&sync->target.tree, earlier, &found);
    if (from < 0 || !S_ISREG(found.st_mode))
        return 0;
    AUTO_CLOSE int to = TRY(target_unlock(&sync->target, node_handle(node), true, &found));
    if (flags_change(to, FS_NOCOW_FL, flags_of(from)) == 0 && ioctl(to, FICLONE, from) == 0)
        node->state &= ~NODE_EMPTY & 0xff;
    return 0;
}

int sync_file(struct sync *sync, int fd, const char *name, uint64_t id, struct parent *parent,
              struct node **out)
{
    struct node *node = *out = node_find(&sync->manifest.files, id);
    char link[PATH_MAX] = {0};
    struct handle source, target;
    struct stat found;
    bool is_current = false, was_complete = parent && parent->is_complete;
    if (parent)
        parent->is_complete = false;
    struct handle earlier = {0};
    if (node && parent &&
        id_subvolume(&sync->target.tree, node->id) != id_subvolume(&sync->target.tree, parent->target.id)) {
        earlier = node_handle(node);
        node = NULL;
    }
    if (node && node->state & NODE_VISITED)
        return 1;
    if (fstatat(fd, name, &found, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return source_trouble(sync, id);
    if (node && node->version == file_version(&found))
        return 1;
    if (handle_at(fd, name, &source) < 0 ||
        (S_ISLNK(found.st_mode) && readlinkat(fd, name, link, sizeof(link) - 1) < 0))
        return errno == EINVAL ? 0 : source_trouble(sync, id);
    if (source.id != id || S_ISDIR(found.st_mode))
        return 0; /* replaced since it was listed, so its directory is dirty again */

    if (!node || !can_become(sync, node_handle(node), &found, link)) {
        unsigned state = 0;
        if (!node && twin_find(sync, source, &found, &is_current) && can_become(sync, source, &found, link)) {
            target = source;
        } else if (!parent) {
            return 0;
        } else if (!sync->adopts || was_complete || !find_namesake(sync, parent, name, &target) ||
                   !can_become(sync, target, &found, link)) {
            bool is_named =
                TRY(target_create(&sync->target, parent->target, parent->takes_names ? name : NULL, &found,
                                  link, false, &target));
            parent->is_complete = was_complete && is_named;
            state = NODE_NEW | NODE_EMPTY;
            is_current = false;
        }
        large_file_forget(&sync->manifest, id);
        node_attach(node = *out = lookup_get(&sync->manifest.files, id), target, state);
        if (earlier.id && state & NODE_EMPTY && S_ISREG(found.st_mode))
            TRY(share_with_earlier(sync, earlier, node));
    }
    if (is_current && !sync->origin.is_damaged)
        node->version = file_version(&found);
    else
        TRY(enqueue(sync, node, source, &found));
    return 1;
}
