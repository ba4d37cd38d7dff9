#include "bootshift/copy/tree_sync.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/swap_file.h"
#include "bootshift/fs/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define RSYNC_PARTIAL 23
#define RSYNC_VANISHED 24
#define ITEM_WIDTH 11       /* of rsync's %i */
#define SUM_WIDTH 32        /* of its %C */
#define SLACK_NS 1000000000 /* a long write sets ctime before its data lands */

int tree_sync_require(void)
{
    AUTO(text_free) struct text version = {0};
    TRY(program_require("rsync", "rsync"));
    TRY(run(&(struct run){.argv = ARGV("rsync", "--version"), .output = &version}));
    if (!strstr(text_string(&version), "xxh128"))
        return with_remedy(refuse("copying file by file needs rsync 3.2 or later, with xxh128"),
                           "Upgrade rsync, or use a target as large as the source.");
    return 0;
}

static void add_excludes(struct strings *argv, const struct strings *patterns)
{
    if (patterns)
        FOR_EACH (pattern, patterns)
            strings_format(argv, "--filter=- %s", *pattern);
}

static void add_exact_excludes(struct strings *argv, const struct strings *paths)
{
    FOR_EACH (path, paths) {
        AUTO(text_free) struct text pattern = {0};
        /* rsync takes a backslash for an escape only in a pattern that has wildcards. */
        for (const char *letter = *path; *letter; letter++)
            text_format(&pattern, strpbrk(*path, "*?[") && strchr("*?[\\", *letter) ? "\\%c" : "%c", *letter);
        strings_format(argv, "--filter=- %s", text_string(&pattern));
    }
}

static int add_listed_sizes(void *context, const char *data, size_t size)
{
    uint64_t *sum_and_number = context;
    for (; size; size--, data++)
        if (*data >= '0' && *data <= '9') {
            sum_and_number[1] = sum_and_number[1] * 10 + (uint64_t)(*data - '0');
        } else if (*data == '\n') {
            sum_and_number[0] += round_up(sum_and_number[1], 4096);
            sum_and_number[1] = 0;
        }
    return 0;
}

int tree_sync_measure(const char *from, const struct strings *excludes, uint64_t *bytes)
{
    AUTO(strings_free) struct strings argv = {0};
    uint64_t sum_and_number[2] = {0};
    STRINGS_ADD(&argv, "rsync", "--dry-run", "-a", "--out-format=%l");
    add_excludes(&argv, excludes);
    strings_format(&argv, "%s/", from);
    strings_add(&argv, RUNTIME_DIR "/nowhere");
    TRY(run(&(struct run){
        .argv = (const char *const *)argv.items, .on_output = add_listed_sizes, .context = sum_and_number}));
    *bytes = sum_and_number[0];
    return 0;
}

/* rsync goes by size and mtime. Where ctime shows a change that those hide, this makes the mtimes differ. */
static int inspect(void *context, const char *path, const struct stat *found)
{
    struct tree_sync *sync = context;
    if (!S_ISREG(found->st_mode))
        return TREE_GO_ON;
    AUTO_FREE char *original = xformat("%s%s", sync->from, path);
    AUTO_FREE char *copied = xformat("%s%s", sync->to, path);
    if (!sync->previous_pass && swap_file_is(original, found))
        strings_add(&sync->swap_files, path);
    struct stat copy;
    bool recent = sync->previous_pass && change_time(found) >= sync->previous_pass - SLACK_NS;
    if ((sync->previous_pass ? !recent : !sync->copy->reuse) || lstat(copied, &copy) < 0 ||
        !S_ISREG(copy.st_mode) || (!recent && change_time(found) <= change_time(&copy)))
        return TREE_GO_ON;
    /* A directory of the source may still be a link on the copy, and lead out of it. */
    AUTO_FREE char *real = realpath(copied, NULL);
    struct timespec other_time[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = found->st_mtim.tv_sec ^ 1}};
    if (streq(real, copied) && utimensat(AT_FDCWD, copied, other_time, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EPERM)
        return fail_errno("cannot mark %s for copying", path);
    return TREE_GO_ON;
}

/* rsync writes unusual bytes as \#ooo. */
static void unescape(char *name)
{
    for (const char *next = name; (*name = *next); name++, next++)
        if (next[0] == '\\' && next[1] == '#' && strspn(next + 2, "01234567") >= 3) {
            *name = (char)((next[2] - '0') << 6 | (next[3] - '0') << 3 | (next[4] - '0'));
            next += 4;
        }
}

/* "ITEM CHECKSUM SIZE NAME" */
static int take_item(struct tree_sync *sync, char *line)
{
    if (strlen(line) < ITEM_WIDTH + SUM_WIDTH + 4 || line[1] != 'f' || (line[0] != '>' && line[0] != 'h'))
        return 0;
    char *sum = line + ITEM_WIDTH + 1, *name;
    uint64_t size = strtoull(sum + SUM_WIDTH, &name, 10);
    *name = '/';
    unescape(name);
    struct file_sum entry = {.path_hash = XXH3_64bits(name, strlen(name)), .order = sync->sums.count};
    if (line[0] == '>') {
        struct copy_totals *totals = sync->copy->totals;
        if (strspn(sum, "0123456789abcdef") != SUM_WIDTH)
            return fail("rsync gave no checksum for %s", name);
        entry.content_hash = strtoull(sum + SUM_WIDTH / 2, NULL, 16);
        totals->bytes_read += size;
        totals->bytes_written += size;
        progress_advance(totals->bytes_read, totals->expected);
    }
    *LIST_APPEND(&sync->sums) = entry;
    return 0;
}

struct listing {
    struct tree_sync *sync;
    struct text line;
};

static int take_output(void *context, const char *data, size_t size)
{
    struct listing *listing = context;
    for (const char *end; (end = memchr(data, '\n', size));
         size -= (size_t)(end + 1 - data), data = end + 1) {
        text_add(&listing->line, data, (size_t)(end - data));
        TRY(take_item(listing->sync, listing->line.data));
        listing->line.size = 0;
    }
    text_add(&listing->line, data, size);
    return 0;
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

static int run_rsync(struct tree_sync *sync, bool compare_contents, struct text *errors)
{
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "rsync", "-aHAXSx", "--numeric-ids", "--whole-file", "--delete", "--force",
                "--modify-window=-1", "--checksum-choice=xxh128", "--out-format=%i %C %l %n");
    if (compare_contents)
        strings_add(&argv, "--checksum");
    add_exact_excludes(&argv, &sync->left_out);
    add_exact_excludes(&argv, &sync->swap_files);
    add_excludes(&argv, sync->copy->excludes);
    strings_format(&argv, "%s/", sync->from);
    strings_format(&argv, "%s/", sync->to);
    struct listing listing = {.sync = sync};
    int status = run(&(struct run){.argv = (const char *const *)argv.items,
                                   .on_output = take_output,
                                   .context = &listing,
                                   .errors = errors,
                                   .highest_success = RSYNC_VANISHED});
    text_free(&listing.line);
    return status;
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
    int status = TRY(run_rsync(sync, sync->copy->distrust && !sync->previous_pass, &errors));
    sync->previous_pass = began;
    if (status == 0 || (!settled && !sync->copy->rescue && status >= RSYNC_PARTIAL))
        return 0;
    bool unreadable = status >= RSYNC_PARTIAL && take_damaged(sync, &errors);
    if (sync->copy->rescue && (unreadable || status == RSYNC_VANISHED))
        return 0;
    return with_remedy(
        fail("rsync failed with status %d: %.*s", status, (int)strcspn(text_string(&errors), "\n"),
             text_string(&errors)),
        "%s",
        unreadable ? "If the card is failing, 'bootshift clone --rescue' copies what can still be read."
                   : "");
}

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

int tree_sync_finish(struct tree_sync *sync)
{
    FOR_EACH (path, &sync->swap_files) {
        AUTO_FREE char *from = xformat("%s%s", sync->from, *path);
        AUTO_FREE char *to = xformat("%s%s", sync->to, *path);
        AUTO_FREE char *parent = path_parent(to);
        AUTO_FREE char *real_parent = realpath(parent, NULL);
        if (streq(real_parent, parent))
            TRY(swap_file_recreate(from, to));
    }
    TRY(flush_filesystem(sync->to, sync->copy->target->path));
    if (!sync->sums.count)
        return 0;
    qsort(sync->sums.items, sync->sums.count, sizeof(*sync->sums.items), compare_sums);
    return tree_walk(sync->to, false, read_back, sync);
}

void tree_sync_free(struct tree_sync *sync)
{
    strings_free(&sync->left_out);
    strings_free(&sync->swap_files);
    free(sync->sums.items);
}
