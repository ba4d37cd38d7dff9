#include "bootshift/fs/stamp.h"

#include "bootshift/base/error.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/tree.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <time.h>

/* "1 NANOSECONDS MOUNT-COUNT", where 1 is the version. */
#define ATTRIBUTE "trusted.bootshift.cloned"

/* "1 INSTANT UPTIME SEALED MANIFEST UNFINISHED BOOT-ID" */
#define ORIGIN "trusted.bootshift.origin"

/* Returns how many words follow the version, which must be 1. */
static int read_words(const char *top, const char *attribute, struct strings *words)
{
    char value[256] = {0};
    if (getxattr(top, attribute, value, sizeof(value) - 1) < 0)
        return errno == ENODATA || errno == ENOTSUP || errno == ERANGE ? 0
                                                                       : fail_errno("cannot read a stamp");
    if (starts_with(value, "1 "))
        strings_split(words, value + 2, " ");
    return (int)words->count;
}

int origin_read(const char *top, struct origin *out)
{
    AUTO(strings_free) struct strings words = {0};
    *out = (struct origin){0};
    if (TRY(read_words(top, ORIGIN, &words)) != 6)
        return 0;
    *out = (struct origin){.instant = strtoll(words.items[0], NULL, 10),
                           .uptime = strtoll(words.items[1], NULL, 10),
                           .sealed = strtoll(words.items[2], NULL, 10),
                           .manifest = strtoull(words.items[3], NULL, 16),
                           .unfinished = streq(words.items[4], "1")};
    COPY_STRING(out->boot, words.items[5]);
    return 1;
}

int origin_write(const char *top, const struct origin *origin)
{
    AUTO_FREE char *value =
        xformat("1 %" PRId64 " %" PRId64 " %" PRId64 " %" PRIx64 " %d %s", origin->instant, origin->uptime,
                origin->sealed, origin->manifest, origin->unfinished, *origin->boot ? origin->boot : "-");
    if (setxattr(top, ORIGIN, value, strlen(value), 0) < 0 && errno != ENOTSUP)
        return fail_errno("cannot stamp the copy");
    return 0;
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

/* Returns 0 for a kind of filesystem that keeps no count. */
static int read_use(const struct medium *medium, const struct partition *partition, struct fs_use *out)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct site site = site_of(medium, partition);
    struct fs_reader reader = site_reader(&site);
    *out = (struct fs_use){0};
    if (!filesystem->read_use)
        return 0;
    TRY(filesystem->read_use(&reader, out));
    return 1;
}

int stamp_set(const struct medium *medium, const struct partition *partition, struct volume *volume)
{
    struct fs_use use;
    struct timespec now;
    TRY(read_use(medium, partition, &use));
    clock_gettime(CLOCK_REALTIME, &now); /* never behind the coarser clock that stamped our own edits */
    AUTO_FREE char *value =
        xformat("1 %" PRId64 " %" PRIu64, (int64_t)now.tv_sec * 1000000000 + now.tv_nsec, use.mount_count);
    if (setxattr(volume_directory(volume), ATTRIBUTE, value, strlen(value), 0) < 0 && errno != ENOTSUP)
        return fail_errno("cannot stamp partition %u of the copy", partition->number);
    return 0;
}

struct search {
    int64_t since;
    char **evidence;
};

static int stop_at_newer(void *context, const char *path, const struct stat *found)
{
    struct search *search = context;
    if (ends_with(path, DEFAULT_STATE_DIR))
        return TREE_SKIP;
    /* The stamp itself changes the top directory's ctime, but not its mtime. */
    struct stat times = *found;
    if (streq(path, "/"))
        times.st_ctim = found->st_mtim;
    if (change_time(&times) <= search->since)
        return TREE_GO_ON;
    *search->evidence = xformat("%s has changed", path);
    return TREE_STOP;
}

int stamp_find_later_use(const struct medium *medium, const struct partition *partition,
                         struct volume *volume, char **evidence)
{
    char value[64] = {0}, *rest;
    struct fs_use use;
    bool counts = TRY(read_use(medium, partition, &use));
    bool stamped = getxattr(volume_directory(volume), ATTRIBUTE, value, sizeof(value) - 1) > 0 &&
                   starts_with(value, "1 ");
    if (use.was_root || !stamped) {
        *evidence =
            xstrdup(use.was_root ? "it was last mounted as /" : "nothing on it says when it was last cloned");
        return 1;
    }
    struct search search = {strtoll(value + 2, &rest, 10), evidence};
    if (counts && strtoull(rest, NULL, 10) == use.mount_count)
        return 0;
    return tree_walk(volume_directory(volume), true, stop_at_newer, &search);
}
