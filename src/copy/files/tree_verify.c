/* Reading back the files that rsync wrote, against the checksums that it took from the source. */
#include "bootshift/base/error.h"
#include "bootshift/copy/tree_sync.h"
#include "bootshift/fs/tree.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static int compare_sums(const void *a, const void *b)
{
    const struct file_sum *first = a, *second = b;
    if (first->path_hash != second->path_hash)
        return first->path_hash < second->path_hash ? -1 : 1;
    return (first->order < second->order) - (first->order > second->order);
}

static int compare_paths(const void *a, const void *b)
{
    const struct file_sum *first = a, *second = b;
    return (first->path_hash > second->path_hash) - (first->path_hash < second->path_hash);
}

static int hash_file(const char *real, const char *path, uint64_t *hash)
{
    AUTO_CLOSE int fd = open(real, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot read back %s", path);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    XXH3_state_t *state = XXH3_createState();
    XXH3_128bits_reset(state);
    char piece[65536];
    ssize_t got;
    while ((got = read(fd, piece, sizeof(piece))) > 0)
        XXH3_128bits_update(state, piece, (size_t)got);
    *hash = XXH3_128bits_digest(state).low64;
    XXH3_freeState(state);
    return got < 0 ? fail_errno("cannot read back %s", path) : 0;
}

static int read_back(void *context, const char *path, const struct stat *found)
{
    struct tree_sync *sync = context;
    const struct file_sum key = {.path_hash = XXH3_64bits(path, strlen(path))};
    const struct file_sum *sum =
        bsearch(&key, sync->sums.items, sync->sums.count, sizeof(key), compare_paths);
    while (sum && sum > sync->sums.items && sum[-1].path_hash == key.path_hash)
        sum--; /* to the newest */
    if (!sum || !sum->content_hash || !S_ISREG(found->st_mode) ||
        strings_contain(&sync->copy->damaged_files, path))
        return TREE_GO_ON;
    AUTO_FREE char *real = xformat("%s%s", sync->to, path);
    uint64_t hash;
    TRY(hash_file(real, path, &hash));
    if (hash != sum->content_hash)
        return with_remedy(
            fault("%s does not hold what was written to %s", sync->copy->target->path, path),
            "Suspect the drive, its cable, its USB bridge or the power supply: see 'bootshift status'.");
    return TREE_GO_ON;
}

int tree_verify(struct tree_sync *sync)
{
    if (!sync->sums.count)
        return 0;
    qsort(sync->sums.items, sync->sums.count, sizeof(*sync->sums.items), compare_sums);
    return tree_walk(sync->to, false, read_back, sync);
}
