#include "bootshift/fs/stamp.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/locks.h"
#include "bootshift/fs/subvolumes.h"
#include "bootshift/fs/tree.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <time.h>

/* "1 NANOSECONDS", where 1 is the version. Release 0.1 added a count of mounts. */
#define ATTRIBUTE "trusted.bootshift.cloned"

/*
 * "1 INSTANT UPTIME SEALED MANIFEST UNFINISHED BOOT-ID WAS-LIVE SOURCE-UUID", and then any of "damaged",
 * "excluded=HASH", "checked=SECONDS" and "progress=NUMBER".
 */
#define EXCLUDED "excluded="
#define CHECKED "checked="
#define PROGRESS "progress="
#define ORIGIN "trusted.bootshift.origin"
#define VALUE_SIZE 512

/* Returns 1, or 0 where there is none. */
static int read_attribute(const char *top, const char *attribute, char value[VALUE_SIZE])
{
    memset(value, 0, VALUE_SIZE);
    if (getxattr(top, attribute, value, VALUE_SIZE - 1) < 0)
        return errno == ENODATA || errno == ENOTSUP || errno == ERANGE ? 0
                                                                       : fail_errno("cannot read a stamp");
    return 1;
}

static int write_words(const char *top, const char *attribute, const char *value)
{
    AUTO(locks_release) struct lifted lifted = {0};
    TRY(locks_lift(top, "the top directory", &lifted));
    if (setxattr(top, attribute, value, strlen(value), 0) < 0 && errno != ENOTSUP)
        return fail_errno("cannot stamp the copy");
    return locks_put_back(&lifted, "the top directory");
}

/* Returns how many words follow the version, which must be 1. */
static size_t split_words(const char *value, struct strings *words)
{
    if (value && starts_with(value, "1 "))
        strings_split(words, value + 2, " ");
    return words->count;
}

static int read_words(const char *top, const char *attribute, struct strings *words)
{
    char value[VALUE_SIZE];
    TRY(read_attribute(top, attribute, value));
    return (int)split_words(value, words);
}

bool origin_parse(const char *value, struct origin *out)
{
    AUTO(strings_free) struct strings words = {0};
    *out = (struct origin){0};
    if (split_words(value, &words) < 8)
        return false;
    *out = (struct origin){.instant = strtoll(words.items[0], NULL, 10),
                           .uptime = strtoll(words.items[1], NULL, 10),
                           .sealed = strtoll(words.items[2], NULL, 10),
                           .manifest = strtoull(words.items[3], NULL, 16),
                           .unfinished = streq(words.items[4], "1"),
                           .was_live = streq(words.items[6], "1"),
                           .is_damaged = streq(words.items[8], "damaged")};
    COPY_STRING(out->boot, words.items[5]);
    COPY_STRING(out->source, words.items[7]);
    for (size_t i = 8; i < words.count; i++)
        if (starts_with(words.items[i], EXCLUDED))
            out->excluded = strtoull(words.items[i] + strlen(EXCLUDED), NULL, 16);
        else if (starts_with(words.items[i], CHECKED))
            out->history.checked_at = strtoll(words.items[i] + strlen(CHECKED), NULL, 10);
        else if (starts_with(words.items[i], PROGRESS))
            out->history.progress = strtoull(words.items[i] + strlen(PROGRESS), NULL, 16);
    return true;
}

int origin_read(const char *top, struct origin *out)
{
    char value[VALUE_SIZE];
    TRY(read_attribute(top, ORIGIN, value));
    return origin_parse(value, out);
}

char *origin_print(const struct origin *origin)
{
    struct text value = {0};
    text_format(&value, "1 %" PRId64 " %" PRId64 " %" PRId64 " %" PRIx64 " %d %s %d %s%s", origin->instant,
                origin->uptime, origin->sealed, origin->manifest, origin->unfinished,
                *origin->boot ? origin->boot : "-", origin->was_live, *origin->source ? origin->source : "-",
                origin->is_damaged ? " damaged" : "");
    if (origin->excluded)
        text_format(&value, " " EXCLUDED "%" PRIx64, origin->excluded);
    if (origin->history.checked_at)
        text_format(&value, " " CHECKED "%" PRId64, origin->history.checked_at);
    if (origin->history.progress)
        text_format(&value, " " PROGRESS "%" PRIx64, origin->history.progress);
    return value.data;
}

int origin_write(const char *top, const struct origin *origin)
{
    AUTO_FREE char *value = origin_print(origin);
    return write_words(top, ORIGIN, value);
}

void origin_take_instant(struct origin *origin)
{
    AUTO_FREE char *boot = kernel_read("/proc/sys/kernel/random/boot_id");
    origin->instant = epoch_nanoseconds();
    origin->uptime = uptime_nanoseconds();
    COPY_STRING(origin->boot, boot ? boot : "");
}

int64_t uptime_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int stamp_read_instant(struct volume *volume, int64_t *epoch_ns)
{
    AUTO(strings_free) struct strings words = {0};
    struct origin origin;
    if (!volume_directory(volume))
        return 0;
    if (TRY(origin_read(volume_directory(volume), &origin)) && origin.instant) {
        *epoch_ns = origin.instant;
        return 1;
    }
    /* The first release kept only the time at which the copy was finished. */
    if (!TRY(read_words(volume_directory(volume), ATTRIBUTE, &words)))
        return 0;
    *epoch_ns = strtoll(words.items[0], NULL, 10);
    return 1;
}

int stamp_set(struct volume *volume)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now); /* never behind the coarser clock that stamped our own edits */
    AUTO_FREE char *value = xformat("1 %" PRId64, (int64_t)now.tv_sec * 1000000000 + now.tv_nsec);
    return write_words(volume_directory(volume), ATTRIBUTE, value);
}

int stamp_read_time(const char *top, int64_t *epoch_ns)
{
    AUTO(strings_free) struct strings words = {0};
    struct origin origin;
    TRY(origin_read(top, &origin));
    *epoch_ns = TRY(read_words(top, ATTRIBUTE, &words)) ? strtoll(words.items[0], NULL, 10) : 0;
    if (origin.sealed > *epoch_ns)
        *epoch_ns = origin.sealed;
    return 0;
}

struct search {
    const char *top;
    int64_t since;
    tree_visitor *visit;
    void *context;
    bool is_btrfs;
};

static bool is_subvolume(const struct search *search, const struct stat *found)
{
    return search->is_btrfs && found->st_ino == SUBVOLUME_TOP_INODE;
}

static bool is_copy_state(const struct search *search, const char *path)
{
    if (!streq(path_name(path), COPY_STATE_NAME))
        return false;
    AUTO_FREE char *parent = xformat("%s%s/..", search->top, path);
    struct stat found;
    return streq(path, "/" COPY_STATE_NAME) || (stat(parent, &found) == 0 && is_subvolume(search, &found));
}

static int visit_if_newer(void *context, const char *path, const struct stat *found)
{
    const struct search *search = context;
    if (ends_with(path, DEFAULT_STATE_DIR) || is_copy_state(search, path))
        return TREE_SKIP;
    /* The stamp changes the top directory's ctime, and an update's pool that of a subvolume, but not their
     * mtime. */
    struct stat times = *found;
    if (streq(path, "/") || (is_subvolume(search, found)))
        times.st_ctim = found->st_mtim;
    return change_time(&times) <= search->since ? TREE_GO_ON : search->visit(search->context, path, found);
}

int stamp_walk_later(const char *top, int64_t since, tree_visitor *visit, void *context)
{
    struct statfs kind;
    bool is_btrfs = statfs(top, &kind) == 0 && (uint32_t)kind.f_type == BTRFS_SUPER_MAGIC;
    return tree_walk(top, true, visit_if_newer, &(struct search){top, since, visit, context, is_btrfs});
}
