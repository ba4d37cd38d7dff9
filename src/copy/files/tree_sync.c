#include "bootshift/copy/tree_sync.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/locks.h"
#include "bootshift/fs/tree.h"
#include "copy/files/swap_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGE_FILE (8 << 20)
#define SLACK_NS 1000000000 /* a long write sets ctime before its data lands */

/* NULL unless it is there, behind no link: a directory of the source may be one on the copy, and lead out of
 * it. */
static char *on_the_copy(const struct tree_sync *sync, const char *path)
{
    AUTO_FREE char *copied = xformat("%s%s", sync->to, streq(path, "/") ? "" : path);
    AUTO_FREE char *real = realpath(copied, NULL);
    return streq(real, copied) ? xstrdup(real) : NULL;
}

/* rsync goes by size and mtime. Where ctime shows a change that those hide, this makes the mtimes differ. */
static int expose_change(const struct tree_sync *sync, const char *path, const struct stat *found)
{
    AUTO_FREE char *unchecked = xformat("%s%s", sync->to, path);
    struct stat copy;
    bool changed = sync->previous_pass ? change_time(found) >= sync->previous_pass - SLACK_NS
                                       : sync->copy->reuse && lstat(unchecked, &copy) == 0 &&
                                             change_time(found) > change_time(&copy);
    AUTO_FREE char *copied = changed ? on_the_copy(sync, path) : NULL;
    if (!copied)
        return 0;
    TRY(locks_set(copied, 0, path));
    /* rsync would need room for the old version and the new one at once. */
    if (S_ISREG(found->st_mode) && found->st_size > LARGE_FILE &&
        TRY(tree_sync_selects(sync->from, sync->copy->excludes, path)))
        return unlink(copied) < 0 && errno != EISDIR && errno != EPERM ? fail_errno("cannot replace %s", path)
                                                                       : 0;
    struct timespec other_time[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = found->st_mtim.tv_sec ^ 1}};
    if (S_ISREG(found->st_mode) && utimensat(AT_FDCWD, copied, other_time, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("cannot mark %s for copying", path);
    return 0;
}

static int inspect(void *context, const char *path, const struct stat *found)
{
    struct tree_sync *sync = context;
    if (!S_ISREG(found->st_mode) && !S_ISDIR(found->st_mode))
        return TREE_GO_ON;
    AUTO_FREE char *original = xformat("%s%s", sync->from, path);
    if (!sync->previous_pass && swap_file_is(original, found))
        strings_add(&sync->swap_files, path);
    else if (!sync->previous_pass && locks_of(original))
        strings_add(&sync->locked, path);
    return expose_change(sync, path, found);
}

static int unlock(void *context, const char *path, const struct stat *found)
{
    const struct tree_sync *sync = context;
    AUTO_FREE char *copied = xformat("%s%s", sync->to, path);
    return S_ISREG(found->st_mode) || S_ISDIR(found->st_mode) ? locks_set(copied, 0, path) : TREE_GO_ON;
}

/* rsync puts the path of what it could not read in quotes. Returns how many it named. */
static size_t take_damaged(struct tree_sync *sync, const struct text *errors)
{
    AUTO_FREE char *opening = xformat("\"%s/", sync->from);
    size_t count = 0;
    for (const char *at = text_string(errors); (at = strstr(at, opening)); count++) {
        at += strlen(opening) - 1;
        AUTO_FREE char *path = xstrndup(at, strcspn(at, "\"\n"));
        if (!strings_contain(&sync->copy->damaged_files, path))
            strings_add(&sync->copy->damaged_files, path);
    }
    return count;
}

static int flush_filesystem(const char *directory, const char *name)
{
    AUTO_CLOSE int top = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return top < 0 || syncfs(top) < 0 ? fail_errno("cannot flush %s", name) : 0;
}

int tree_sync_pass(struct tree_sync *sync, bool settled)
{
    int64_t began = epoch_nanoseconds();
    AUTO(text_free) struct text errors = {0};
    /* A write through mmap moves ctime only if its page was clean. After this, every page is. */
    if (!settled)
        TRY(flush_filesystem(sync->from, sync->copy->source->path));
    TRY(tree_walk(sync->from, false, inspect, sync));
    bool compare_contents = sync->copy->distrust && !sync->previous_pass;
    int status = TRY(rsync_run(sync, compare_contents, false, &errors));
    /* What is to be deleted may be immutable, or hold the room that a moved file needs. */
    if (status != 0 && (strstr(text_string(&errors), "Operation not permitted") ||
                        strstr(text_string(&errors), "No space left"))) {
        text_free(&errors);
        TRY(tree_walk(sync->to, false, unlock, sync));
        status = TRY(rsync_run(sync, compare_contents, true, &errors));
    }
    sync->previous_pass = began;
    if (status == 0 || (!settled && !sync->copy->rescue && status >= RSYNC_PARTIAL))
        return 0;
    bool unreadable = status >= RSYNC_PARTIAL && take_damaged(sync, &errors);
    if (sync->copy->rescue && (unreadable || status == RSYNC_VANISHED))
        return 0;
    error_set("rsync failed with status %d: %.*s", status, (int)strcspn(text_string(&errors), "\n"),
              text_string(&errors));
    error_hide(sync->from);
    error_hide(sync->to);
    return unreadable ? with_remedy(ERROR_FAILED, RESCUE_REMEDY) : ERROR_FAILED;
}

static int recreate_swap_file(const struct tree_sync *sync, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *directory = on_the_copy(sync, parent);
    if (!directory || !TRY(tree_sync_selects(sync->from, sync->copy->excludes, path)))
        return 0;
    AUTO_FREE char *from = xformat("%s%s", sync->from, path);
    AUTO_FREE char *to = xformat("%s/%s", directory, path_name(path));
    return swap_file_recreate(from, to);
}

int tree_sync_finish(struct tree_sync *sync)
{
    FOR_EACH (path, &sync->swap_files)
        TRY(recreate_swap_file(sync, *path));
    FOR_EACH (path, &sync->locked) {
        AUTO_FREE char *original = xformat("%s%s", sync->from, *path);
        AUTO_FREE char *copied = on_the_copy(sync, *path);
        if (copied)
            TRY(locks_set(copied, locks_of(original), *path));
    }
    TRY(flush_filesystem(sync->to, sync->copy->target->path));
    return tree_verify(sync);
}

void tree_sync_free(struct tree_sync *sync)
{
    strings_free(&sync->left_out);
    strings_free(&sync->swap_files);
    strings_free(&sync->locked);
    free(sync->sums.items);
}
