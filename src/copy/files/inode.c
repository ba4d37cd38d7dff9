#include "copy/files/inode.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The kernel's three layouts of a handle. They are fixed, since NFS clients keep them. */
#define HANDLE_32 0x01    /* inode (4), generation (4) */
#define HANDLE_XFS 0x81   /* inode (8), generation (4) */
#define HANDLE_BTRFS 0x4d /* inode (8), subvolume (8), generation (4) */

#define INODE_BITS 40
#define SUBVOLUME_INODE 256
#define STUB_INODE 2

/* Under a kernel without handles only the top can be reached, which is all that a block copy needs. */
#define TOP_WITHOUT_HANDLE ((struct handle){0, UINT64_MAX})

union kernel_handle {
    struct file_handle head;
    char room[sizeof(struct file_handle) + 40];
};

int handle_at(int directory, const char *name, struct handle *out)
{
    union kernel_handle kernel = {.head.handle_bytes = 40};
    uint32_t words[5];
    uint64_t numbers[2];
    int mount_id;
    if (name_to_handle_at(directory, name, &kernel.head, &mount_id, *name ? 0 : AT_EMPTY_PATH) < 0)
        return -1;
    memcpy(words, kernel.room + sizeof(kernel.head), sizeof(words));
    memcpy(numbers, words, sizeof(numbers));
    if (kernel.head.handle_type == HANDLE_32)
        *out = (struct handle){words[0], words[1]};
    else if (kernel.head.handle_type == HANDLE_XFS)
        *out = (struct handle){numbers[0], words[2]};
    else if (kernel.head.handle_type == HANDLE_BTRFS && !(numbers[0] >> INODE_BITS) &&
             !(numbers[1] >> (64 - INODE_BITS)))
        *out = (struct handle){numbers[1] << INODE_BITS | numbers[0], words[4]};
    else
        return errno = EOVERFLOW, -1;
    return 0;
}

int handle_open(const struct tree *tree, struct handle handle, int flags)
{
    if (handle_equal(handle, TOP_WITHOUT_HANDLE))
        return openat(tree->fd, ".", flags | O_CLOEXEC);
    union kernel_handle kernel;
    uint64_t numbers[2] = {id_inode(tree, handle.id), id_subvolume(tree, handle.id)};
    uint32_t words[5] = {(uint32_t)handle.id};
    size_t last = tree->kind->has_subvolumes ? 4 : tree->kind->has_wide_inodes ? 2 : 1;
    if (last > 1)
        memcpy(words, numbers, sizeof(numbers));
    words[last] = (uint32_t)handle.generation;
    kernel.head.handle_type = tree->kind->has_subvolumes    ? HANDLE_BTRFS
                              : tree->kind->has_wide_inodes ? HANDLE_XFS
                                                            : HANDLE_32;
    kernel.head.handle_bytes = (unsigned)(last + 1) * 4;
    memcpy(kernel.room + sizeof(kernel.head), words, sizeof(words));
    return open_by_handle_at(tree->fd, &kernel.head, flags | O_CLOEXEC | O_LARGEFILE);
}

int handle_stat(const struct tree *tree, struct handle handle, struct stat *out)
{
    AUTO_CLOSE int fd = handle_open(tree, handle, O_PATH);
    return fd < 0 ? -1 : fstat(fd, out);
}

int handle_open_as_fits(const struct tree *tree, struct handle handle, struct stat *out)
{
    /* While this is open, the number cannot go to a pipe or a device. */
    AUTO_CLOSE int fd = handle_open(tree, handle, O_PATH);
    if (fd < 0 || fstat(fd, out) < 0)
        return -1;
    return S_ISREG(out->st_mode) || S_ISDIR(out->st_mode) ? handle_open(tree, handle, O_RDONLY)
                                                          : take_descriptor(&fd);
}

int directory_open(const struct tree *tree, struct handle handle, const char *path)
{
    AUTO_CLOSE int fd = handle_open(tree, handle, O_RDONLY | O_DIRECTORY);
    AUTO(strings_free) struct strings names = {0};
    struct handle reached;
    if (fd >= 0 || errno != ESTALE)
        return take_descriptor(&fd);
    strings_split(&names, path, "/");
    FOR_EACH (name, &names) {
        AUTO_CLOSE int parent = fd;
        fd = openat(parent < 0 ? tree->fd : parent, *name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            return -1;
    }
    if (fd < 0 || handle_at(fd, "", &reached) < 0)
        return -1;
    return handle_equal(reached, handle) ? take_descriptor(&fd) : (errno = ENOENT, -1);
}

bool handle_equal(struct handle a, struct handle b)
{
    return a.id == b.id && a.generation == b.generation;
}

bool errno_is_gone(void)
{
    return errno == ENOENT || errno == ESTALE || errno == ENOTDIR;
}

uint64_t id_subvolume(const struct tree *tree, uint64_t id)
{
    return tree->kind->has_subvolumes ? id >> INODE_BITS : 0;
}

uint64_t id_of(const struct tree *tree, uint64_t subvolume, uint64_t inode)
{
    if (!tree->kind->has_subvolumes)
        return inode;
    return inode >> INODE_BITS ? 0 : subvolume << INODE_BITS | inode;
}

uint64_t id_inode(const struct tree *tree, uint64_t id)
{
    return id ^ id_subvolume(tree, id) << INODE_BITS;
}

bool id_is_subvolume(const struct tree *tree, uint64_t id)
{
    return tree->kind->has_subvolumes && id_inode(tree, id) == SUBVOLUME_INODE;
}

bool id_is_stub(const struct tree *tree, uint64_t id)
{
    return tree->kind->has_subvolumes && id_inode(tree, id) == STUB_INODE;
}

int tree_open(const char *path, const char *name, struct tree *out)
{
    struct statfs kind;
    *out = (struct tree){.fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                         .path = path,
                         .name = name,
                         .top = TOP_WITHOUT_HANDLE};
    if (out->fd < 0 || fstatfs(out->fd, &kind) < 0 ||
        (handle_at(out->fd, "", &out->top) < 0 && errno != ENOSYS))
        return fail_errno("cannot reach the files of %s", name);
    out->kind = filesystem_by_magic((uint32_t)kind.f_type);
    return 0;
}

void tree_close(struct tree *tree)
{
    if (tree->path)
        close_descriptor(&tree->fd);
}

int tree_flush(const struct tree *tree)
{
    return syncfs(tree->fd) < 0 ? fail_errno("cannot flush %s", tree->name) : 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

void entries_sort(struct entries *entries)
{
    if (entries->count)
        qsort(entries->items, entries->count, sizeof(*entries->items), compare_names);
}

struct entry *entries_find(const struct entries *entries, const char *name)
{
    return entries->count ? bsearch(&(struct entry){.name = (char *)name}, entries->items, entries->count,
                                    sizeof(*entries->items), compare_names)
                          : NULL;
}

void entries_free(struct entries *entries)
{
    FOR_EACH (entry, entries)
        free(entry->name);
    free(entries->items);
    *entries = (struct entries){0};
}

static int add_entry(const struct tree *tree, struct handle directory, int fd, const struct dirent *found,
                     struct entries *out)
{
    struct entry entry = {.handle.id = id_subvolume(tree, directory.id) << INODE_BITS | found->d_ino,
                          .is_directory = found->d_type == DT_DIR};
    struct stat kind;
    if (found->d_type == DT_UNKNOWN) {
        if (fstatat(fd, found->d_name, &kind, AT_SYMLINK_NOFOLLOW) < 0)
            return errno_is_gone() ? 0 : -1;
        entry.is_directory = S_ISDIR(kind.st_mode);
    }
    /* A subvolume is listed under its own number, not its inode's. */
    if (tree->kind->has_subvolumes && entry.is_directory && handle_at(fd, found->d_name, &entry.handle) < 0)
        return errno_is_gone() ? 0 : -1;
    entry.name = xstrdup(found->d_name);
    *LIST_APPEND(out) = entry;
    return 0;
}

/* A name that is removed and made again meanwhile can be listed twice. */
static void drop_repeats(struct entries *entries)
{
    size_t kept = 0;
    FOR_EACH (entry, entries)
        if (kept && streq(entries->items[kept - 1].name, entry->name))
            free(entry->name);
        else
            entries->items[kept++] = *entry;
    entries->count = kept;
}

int entries_read(const struct tree *tree, struct handle directory, int fd, struct entries *out)
{
    AUTO_CLOSE int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    DIR *stream = own < 0 ? NULL : fdopendir(own);
    if (!stream)
        return -1;
    take_descriptor(&own);
    rewinddir(stream);
    for (const struct dirent *found; errno = 0, (found = readdir(stream));)
        if (!streq(found->d_name, ".") && !streq(found->d_name, "..") &&
            add_entry(tree, directory, fd, found, out) < 0)
            break;
    int error = errno;
    closedir(stream);
    entries_sort(out);
    drop_repeats(out);
    return (errno = error) ? -1 : 0;
}

int check_depth(const struct tree *tree, unsigned depth, const char *path)
{
    if (depth <= DEPTH_LIMIT)
        return interrupt_check();
    return with_remedy(
        refuse("%.200s... on %s is nested deeper than the limit of %d", path, tree->name, DEPTH_LIMIT),
        "Delete it there, or pack it with tar first.");
}

struct walk {
    const struct tree *tree;
    bool lenient;
    int (*visitor)(void *context, const struct visit *visit);
    void *context;
    struct text path;
    struct extents *wanted; /* may be NULL: the inodes whose paths go into `found` */
    struct strings *found;
};

static int trouble(const struct walk *walk)
{
    return walk->lenient || errno_is_gone()
               ? 0
               : fail_errno("cannot read %s on %s", walk->path.size ? walk->path.data : "/",
                            walk->tree->name);
}

static void set_path(struct walk *walk, size_t parent_size, const char *name)
{
    walk->path.size = parent_size;
    text_format(&walk->path, "/%s", name);
}

/* No descriptor stays open on the way down. */
static int walk_directory(struct walk *walk, struct handle directory, unsigned depth)
{
    AUTO(entries_free) struct entries entries = {0};
    AUTO_CLOSE int fd = directory_open(walk->tree, directory, text_string(&walk->path));
    size_t size = walk->path.size;
    TRY(check_depth(walk->tree, depth, text_string(&walk->path)));
    if (fd < 0 || entries_read(walk->tree, directory, fd, &entries) < 0)
        return trouble(walk);
    FOR_EACH (entry, &entries) {
        set_path(walk, size, entry->name);
        if (walk->wanted && extents_touch(walk->wanted, entry->handle.id, 1))
            strings_add(walk->found, walk->path.data);
        struct visit visit = {walk->path.data, entry->name, fd, directory, entry->handle.id, {0}};
        if (fstatat(fd, entry->name, &visit.found, AT_SYMLINK_NOFOLLOW) < 0 ||
            (entry->is_directory && handle_at(fd, entry->name, &entry->handle) < 0)) {
            TRY(trouble(walk));
            entry->is_directory = false;
        } else if (walk->visitor && TRY(walk->visitor(walk->context, &visit))) {
            entry->is_directory = false;
        }
    }
    close_descriptor(&fd);
    FOR_EACH (entry, &entries)
        if (entry->is_directory && !id_is_stub(walk->tree, entry->handle.id)) {
            set_path(walk, size, entry->name);
            TRY(walk_directory(walk, entry->handle, depth + 1));
        }
    return 0;
}

int inodes_walk_below(const struct tree *tree, struct handle directory, const char *path, bool lenient,
                      int (*visitor)(void *, const struct visit *), void *context)
{
    struct walk walk = {tree, lenient, visitor, context, {0}, NULL, NULL};
    text_add_string(&walk.path, path);
    int status = walk_directory(&walk, directory, 0);
    text_free(&walk.path);
    return status;
}

int inodes_walk(const struct tree *tree, bool lenient, int (*visitor)(void *, const struct visit *),
                void *context)
{
    return inodes_walk_below(tree, tree->top, "", lenient, visitor, context);
}

int directory_reach(const struct tree *tree, const char *path, struct handle *out)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_CLOSE int fd = -1;
    *out = tree->top;
    strings_split(&names, path, "/");
    FOR_EACH (name, &names) {
        AUTO_CLOSE int parent = fd;
        fd = openat(parent < 0 ? tree->fd : parent, *name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT)
            return 0;
        if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
            return with_remedy(refuse("%s on %s is no longer a plain directory, and the other disk mounts it",
                                      path, tree->name),
                               "Make it a directory again, or make a new copy.");
        if (fd < 0 || handle_at(fd, "", out) < 0)
            return fail_errno("cannot open %s on %s", path, tree->name);
    }
    return 1;
}

void inodes_name(const struct tree *tree, struct extents *ids, struct strings *paths)
{
    struct walk walk = {.tree = tree, .lenient = true, .wanted = ids, .found = paths};
    int error = errno;
    if (extents_touch(ids, tree->top.id, 1))
        strings_add(paths, "/");
    walk_directory(&walk, tree->top, 0);
    text_free(&walk.path);
    errno = error;
}

static char *find_path(const struct tree *tree, uint64_t id)
{
    AUTO(extents_free) struct extents ids = {0};
    AUTO(strings_free) struct strings paths = {0};
    extents_add(&ids, id, 1);
    inodes_name(tree, &ids, &paths);
    return paths.count ? xstrdup(paths.items[0]) : NULL;
}

char *inode_name(const struct tree *tree, uint64_t id)
{
    char *path = find_path(tree, id);
    return path ? path : xstrdup("a file");
}

/* The search brings every name into memory, so that it is seldom needed twice. */
int directory_find(const struct tree *tree, struct handle handle)
{
    int fd = handle_open(tree, handle, O_RDONLY | O_DIRECTORY);
    if (fd >= 0 || errno != ESTALE || !tree->kind->has_inline_directories)
        return fd;
    AUTO_FREE char *path = find_path(tree, handle.id);
    return path ? directory_open(tree, handle, path) : -1;
}
