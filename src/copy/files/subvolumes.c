/* Copying btrfs subvolume by subvolume, from read-only snapshots while it is in use. */
#include "bootshift/fs/subvolumes.h"

#include "bootshift/base/detach.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/tree_sync.h"

#include <string.h>

#define SNAPSHOT_PREFIX ".bootshift-snapshot-"

/* Also those that a power cut left. */
static int delete_snapshots(const void *top)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(directory_list(top, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", (const char *)top, *name);
        if (starts_with(*name, SNAPSHOT_PREFIX))
            TRY(run(
                &(struct run){.argv = ARGV("btrfs", "subvolume", "delete", path), .uninterruptible = true}));
    }
    return 0;
}

static char *directory_of(const char *top, const struct subvolume *subvolume)
{
    return xformat("%s%s%s", top, *subvolume->path ? "/" : "", subvolume->path);
}

/* Appends, for each subvolume, the directory from which it is to be read. The top level goes first, so it
 * shows no others. */
static int take_snapshots(const struct subvolumes *subvolumes, const char *top, bool live,
                          struct strings *directories)
{
    FOR_EACH (subvolume, subvolumes) {
        AUTO_FREE char *original = directory_of(top, subvolume);
        AUTO_FREE char *snapshot = xformat("%s/" SNAPSHOT_PREFIX "%zu", top, directories->count);
        bool may_change = live && !subvolume->read_only;
        if (may_change)
            TRY(with_remedy(
                RUN("btrfs", "subvolume", "snapshot", "-r", original, snapshot),
                "A subvolume with an active swap file cannot be snapshotted: run swapoff -a first."));
        strings_add(directories, may_change ? snapshot : original);
    }
    return 0;
}

static int copy_subvolume(struct partition_copy *copy, const struct subvolumes *all,
                          const struct subvolume *subvolume, const char *from, const char *target_top)
{
    AUTO_FREE char *to = directory_of(target_top, subvolume);
    AUTO_FREE char *inside = xformat("%s%s", subvolume->path, *subvolume->path ? "/" : "");
    AUTO(tree_sync_free) struct tree_sync sync = {.copy = copy, .from = from, .to = to};
    FOR_EACH (other, all)
        if (other != subvolume && starts_with(other->path, inside))
            strings_format(&sync.left_out, "/%s", other->path + strlen(inside));
    TRY(tree_sync_pass(&sync, true));
    return tree_sync_finish(&sync);
}

int copy_subvolumes(struct partition_copy *copy, bool live, const char *from, const char *to)
{
    AUTO(helper_release) struct helper janitor = {0};
    AUTO(subvolumes_free) struct subvolumes subvolumes = {0};
    AUTO(strings_free) struct strings directories = {0};
    if (live) {
        TRY(delete_snapshots(from));
        TRY(janitor_start(delete_snapshots, from, &janitor));
        TRY(copy_enter_last_round(copy));
        copy->consistency = CONSISTENCY_SNAPSHOT;
        copy->instant = epoch_nanoseconds();
    }
    TRY(subvolumes_list(from, &subvolumes));
    TRY(take_snapshots(&subvolumes, from, live, &directories));
    TRY(subvolumes_mirror(to, &subvolumes));
    for (size_t i = 0; i < directories.count; i++)
        TRY(copy_subvolume(copy, &subvolumes, &subvolumes.items[i], directories.items[i], to));
    TRY(subvolumes_seal(to, &subvolumes));
    return with_context(helper_finish(&janitor),
                        "cannot delete the snapshots " SNAPSHOT_PREFIX "* from the source");
}
