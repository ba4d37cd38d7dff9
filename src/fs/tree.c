#include "bootshift/fs/tree.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <xxhash.h>

static void close_walk(FTS **walk)
{
    if (*walk)
        fts_close(*walk);
}

static int walk_tree(const char *top, bool enter_subvolumes, bool is_strict, tree_visitor *visit,
                     void *context)
{
    char *const tops[] = {(char *)top, NULL};
    AUTO(close_walk)
    FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | (enter_subvolumes ? 0 : FTS_XDEV), NULL);
    if (!walk)
        return fail_errno("cannot list a filesystem's files");
    size_t top_length = strlen(top);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool is_unreadable =
            entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR || entry->fts_info == FTS_DNR;
        if (entry->fts_info == FTS_DP || (is_unreadable && (!is_strict || entry->fts_errno == ENOENT)))
            continue;
        TRY(interrupt_check());
        int next = TRY(visit(context, entry->fts_level ? entry->fts_path + top_length : "/",
                             is_unreadable ? NULL : entry->fts_statp));
        if (next == TREE_STOP)
            return 1;
        if (next == TREE_SKIP)
            fts_set(walk, entry, FTS_SKIP);
    }
    return is_strict && errno ? fail_errno("cannot list a filesystem's files") : 0;
}

int tree_walk(const char *top, bool enter_subvolumes, tree_visitor *visit, void *context)
{
    return walk_tree(top, enter_subvolumes, false, visit, context);
}

int tree_walk_all(const char *top, tree_visitor *visit, void *context)
{
    return walk_tree(top, true, true, visit, context);
}

char *tree_public_path(const char *top, const char *path)
{
    const mode_t listable = S_IROTH | S_IXOTH;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *directory = xformat("%s%.*s/", top, (int)(slash - path), path);
        struct stat found;
        if (stat(directory, &found) < 0 || (found.st_mode & listable) != listable)
            return xformat("%.*s/...", (int)(slash - path), path);
    }
    return xstrdup(path);
}

int64_t change_time(const struct stat *found)
{
    return (int64_t)found->st_ctim.tv_sec * 1000000000 + found->st_ctim.tv_nsec;
}

uint64_t file_version(const struct stat *found)
{
    const uint64_t fields[] = {found->st_ino,
                               (uint64_t)change_time(found),
                               (uint64_t)found->st_mtim.tv_sec,
                               (uint64_t)found->st_mtim.tv_nsec,
                               (uint64_t)found->st_size,
                               found->st_mode};
    return XXH3_64bits(fields, sizeof(fields)) | 1;
}
