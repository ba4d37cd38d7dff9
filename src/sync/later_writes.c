/* Proving that a source has stood still since it was copied. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/mount.h"
#include "bootshift/probe/writers.h"
#include "bootshift/sync/file_sync.h"

#define EVIDENCE_LIMIT 3

struct search {
    const struct file_sync_partition *partition;
    const char *top;
    struct strings files;
    char *directory; /* the last that has changed: all that a deletion leaves */
};

static void search_free(struct search *search)
{
    strings_free(&search->files);
    free_pointer(&search->directory);
}

static int note_if_later(void *context, const char *path, const struct stat *found)
{
    struct search *search = context;
    int64_t changed = change_time(found), instant = search->partition->origin.instant;
    /* Small inodes keep whole seconds only. A date in the future was set while the clock was wrong. */
    if (changed < (found->st_ctim.tv_nsec ? instant : instant / SECOND * SECOND) ||
        changed > epoch_nanoseconds() + SECOND ||
        patterns_hide(search->partition->excludes, path, S_ISDIR(found->st_mode)))
        return TREE_GO_ON;
    AUTO_FREE char *shown = tree_public_path(search->top, path);
    if (S_ISDIR(found->st_mode)) {
        free_pointer(&search->directory);
        search->directory = xstrdup(shown);
    } else if (!strings_contain(&search->files, shown)) {
        strings_add(&search->files, shown);
    }
    return search->files.count < EVIDENCE_LIMIT ? TREE_GO_ON : TREE_STOP;
}

/* The kernel also writes by itself: a trim, access times, the zeroing of inode tables. */
static int find_changed_files(const struct file_sync *file_sync, const struct file_sync_partition *partition,
                              const struct partition *from, struct strings *evidence)
{
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    AUTO(search_free) struct search search = {.partition = partition};
    if (!filesystem_kind(from->fs.type)->holds_tree) {
        strings_format(evidence, "partition %u has been written to", from->number);
        return 0;
    }
    TRY(private_mount_open(file_sync->source, from, false, NULL, &mount));
    search.top = mount.path;
    TRY(stamp_walk_later(mount.path, partition->origin.instant - SECOND, note_if_later, &search));
    if (!search.files.count && search.directory)
        strings_add(&search.files, search.directory);
    FOR_EACH (path, &search.files)
        strings_format(evidence, "%s has changed", *path);
    return private_mount_close(&mount);
}

static int find_programs(const struct file_sync *file_sync, const struct partition *from,
                         struct strings *evidence)
{
    AUTO(users_free) struct users mounted = {0};
    AUTO(strings_free) struct strings programs = {0};
    if (!TRY(partition_mount_find(file_sync->source, from, &mounted)) || !mounted.items[0].writable)
        return 0;
    TRY(writers_find_waiting(mounted.items[0].mount_point, &programs));
    for (size_t i = 0; i < programs.count && i < EVIDENCE_LIMIT; i++)
        strings_format(evidence, "%s still works on it", programs.items[i]);
    return 0;
}

int file_sync_find_later_writes(const struct file_sync *file_sync, bool minds_programs,
                                struct strings *evidence)
{
    FOR_EACH (partition, &file_sync->partitions) {
        const struct partition *from = partition->from;
        if (!partition->origin.instant || file_sync_continues(file_sync, partition))
            continue;
        if (minds_programs)
            TRY(find_programs(file_sync, from, evidence));
        if (!TRY(source_is_as_marked(file_sync->source, from, partition->write_mark)))
            TRY(find_changed_files(file_sync, partition, from, evidence));
    }
    return 0;
}
