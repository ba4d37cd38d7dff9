#include "sync/survivors.h"

#include "bootshift/base/error.h"
#include "bootshift/fs/inode_tables.h"
#include "bootshift/fs/tree.h"

#include <string.h>
#include <xxhash.h>

static uint64_t key_of_path(const char *path)
{
    return XXH3_64bits(path, strlen(path));
}

uint64_t likeness_of(const struct stat *found)
{
    const int64_t facts[] = {found->st_size, found->st_mtim.tv_sec, found->st_mtim.tv_nsec};
    return XXH3_64bits(facts, sizeof(facts));
}

static uint64_t key_of_inode(const struct stat *found, uint64_t generation)
{
    const uint64_t facts[] = {found->st_ino, generation};
    return XXH3_64bits(facts, sizeof(facts));
}

static int note_path(void *keys, const char *path, const struct stat *found)
{
    if (!S_ISDIR(found->st_mode)) {
        *LIST_APPEND((struct versions *)keys) = key_of_path(path);
        *LIST_APPEND((struct versions *)keys) = likeness_of(found);
    }
    return TREE_GO_ON;
}

static void note_inode(void *keys, const struct stat *found, uint64_t generation)
{
    if (S_ISDIR(found->st_mode))
        return;
    *LIST_APPEND((struct versions *)keys) = likeness_of(found);
    /* Programs that write a filesystem without the kernel give every inode the generation 0. */
    if (generation)
        *LIST_APPEND((struct versions *)keys) = key_of_inode(found, generation);
}

void survivors_free(struct survivors *survivors)
{
    versions_free(&survivors->keys);
    *survivors = (struct survivors){0};
}

int survivors_list(struct volume *volume, const struct partition *partition, struct survivors *out)
{
    out->has_paths = !inode_tables_read(filesystem_kind(partition->fs.type), volume_node(volume), NULL,
                                        note_inode, &out->keys);
    if (out->has_paths) {
        out->keys.count = 0;
        volume_warm(volume, partition);
        TRY(tree_walk(volume_directory(volume), true, note_path, &out->keys));
    }
    versions_sort(&out->keys);
    out->is_listed = true;
    return 0;
}

bool survivors_have_path(const struct survivors *survivors, const char *path)
{
    return versions_contain(&survivors->keys, key_of_path(path));
}

bool survivors_have_like(const struct survivors *survivors, const struct stat *found)
{
    return versions_contain(&survivors->keys, likeness_of(found));
}

bool survivors_have_twin(const struct survivors *survivors, const struct stat *found, uint64_t generation)
{
    return versions_contain(&survivors->keys, key_of_inode(found, generation));
}
