#include "bootshift/copy/unknown_inodes.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/fs/inode_tables.h"
#include "copy/files/inode.h"

#include <fcntl.h>
#include <stdlib.h>

/* Past this, reading all directories in the disk's order is quicker than reading these one by one. */
#define DIRECTORY_LIMIT 4096

struct sifting {
    const struct inode_sieve *sieve;
    struct extents files;
    uint64_t names; /* of those files, and not found yet */
    struct {
        struct handle *items;
        size_t count;
    } directories;
};

static void sifting_free(struct sifting *sifting)
{
    extents_free(&sifting->files);
    free(sifting->directories.items);
}

static void sift(void *context, const struct stat *found, uint64_t generation)
{
    struct sifting *sifting = context;
    if (sifting->sieve->is_known(sifting->sieve->context, found, generation))
        return;
    if (S_ISDIR(found->st_mode)) {
        *LIST_APPEND(&sifting->directories) = (struct handle){found->st_ino, generation};
    } else {
        extents_add(&sifting->files, found->st_ino, 1);
        sifting->names += found->st_nlink;
    }
}

static bool add_with_ancestors(int directory, struct extents *out)
{
    AUTO_CLOSE int fd = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    for (unsigned depth = 0; depth <= DEPTH_LIMIT; depth++) {
        struct stat found;
        if (fd < 0 || fstat(fd, &found) < 0)
            return false;
        if (extents_touch(out, found.st_ino, 1))
            return true;
        extents_add(out, found.st_ino, 1);
        AUTO_CLOSE int inner = fd;
        fd = openat(inner, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return false;
}

static bool look_into(const struct tree *tree, struct handle directory, struct sifting *sifting,
                      struct extents *out)
{
    AUTO(entries_free) struct entries entries = {0};
    AUTO_CLOSE int fd = handle_open(tree, directory, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || entries_read(tree, directory, fd, &entries) < 0)
        return false;
    FOR_EACH (entry, &entries)
        sifting->names -= extents_touch(&sifting->files, entry->handle.id, 1);
    return add_with_ancestors(fd, out);
}

bool unknown_inodes_locate(const struct inode_sieve *sieve, struct extents *directories)
{
    AUTO(tree_close) struct tree tree = {0};
    AUTO(sifting_free) struct sifting sifting = {.sieve = sieve};
    if (tree_open(sieve->top, sieve->node, &tree) < 0 || !tree.top.id ||
        !inode_tables_read(tree.kind, sieve->node, sieve->choice, sift, &sifting) ||
        sifting.directories.count > DIRECTORY_LIMIT)
        return false;
    extents_add(directories, tree.top.id, 1);
    FOR_EACH (directory, &sifting.directories)
        if (!look_into(&tree, *directory, &sifting, directories))
            return false;
    return !sifting.names;
}
