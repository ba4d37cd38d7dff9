/* Running rsync, and reading what it reports. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/tree_sync.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define ITEM_WIDTH 11                  /* of rsync's %i */
#define SUM_WIDTH 32                   /* of its %C */
#define NOWHERE RUNTIME_DIR "/nowhere" /* the destination of a dry run */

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

static void add_exact_rules(struct strings *argv, char sign, const struct strings *paths)
{
    FOR_EACH (path, paths) {
        AUTO(text_free) struct text pattern = {0};
        /* rsync takes a backslash for an escape only in a pattern that has wildcards. */
        for (const char *letter = *path; *letter; letter++)
            text_format(&pattern, strpbrk(*path, "*?[") && strchr("*?[\\", *letter) ? "\\%c" : "%c", *letter);
        strings_format(argv, "--filter=%c %s", sign, text_string(&pattern));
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
    strings_add(&argv, NOWHERE);
    TRY(run(&(struct run){
        .argv = (const char *const *)argv.items, .on_output = add_listed_sizes, .context = sum_and_number}));
    *bytes = sum_and_number[0];
    return 0;
}

int tree_sync_selects(const char *from, const struct strings *excludes, const char *path)
{
    AUTO(strings_free) struct strings argv = {0};
    AUTO(strings_free) struct strings way = {0};
    AUTO(text_free) struct text kinds = {0};
    if (!excludes || !excludes->count)
        return 1;
    for (const char *end = path; *end;)
        strings_format(&way, "%.*s", (int)((end = strchrnul(end + 1, '/')) - path), path);
    STRINGS_ADD(&argv, "rsync", "--dry-run", "-rl", "--out-format=%i");
    add_excludes(&argv, excludes);
    add_exact_rules(&argv, '+', &way);
    strings_add(&argv, "--filter=- *");
    strings_format(&argv, "%s/", from);
    strings_add(&argv, NOWHERE);
    TRY(run(&(struct run){.argv = (const char *const *)argv.items, .output = &kinds}));
    /* One line for the top, and one for each step of the way that is let through. */
    AUTO(strings_free) struct strings lines = {0};
    size_t created = 0;
    strings_split(&lines, text_string(&kinds), "\n");
    FOR_EACH (line, &lines)
        created += ends_with(*line, "+++");
    return created > way.count;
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

int rsync_run(struct tree_sync *sync, bool compare_contents, bool delete_first, struct text *errors)
{
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "rsync", "-aHAXSx", "--numeric-ids", "--whole-file",
                delete_first ? "--delete-before" : "--delete", "--force", "--modify-window=-1",
                "--checksum-choice=xxh128", "--out-format=%i %C %l %n");
    if (compare_contents)
        strings_add(&argv, "--checksum");
    add_exact_rules(&argv, '-', &sync->left_out);
    add_exact_rules(&argv, '-', &sync->swap_files);
    add_excludes(&argv, sync->copy->excludes);
    if (sync->copy->spared)
        strings_format(&argv, "--filter=- %s", sync->copy->spared);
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
