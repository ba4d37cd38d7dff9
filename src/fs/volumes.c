/* Opening the filesystems of one disk. */
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/run.h"
#include "bootshift/fs/filesystem.h"
#include "fs/volume.h"

struct volumes {
    const struct medium *medium;
    const struct table *table;
    bool writable, replays;
    struct volumes *lender;
    struct volume items[PARTITION_LIMIT];
};

struct volumes *volumes_open(const struct medium *medium, const struct table *table, bool writable)
{
    struct volumes *volumes = xalloc(sizeof(*volumes));
    *volumes = (struct volumes){.medium = medium, .table = table, .writable = writable};
    for (size_t i = 0; i < PARTITION_LIMIT; i++)
        volumes->items[i] = (struct volume){.writable = writable,
                                            .mount = PRIVATE_MOUNT_CLOSED,
                                            .fat.loop = LOOP_CLOSED,
                                            .view = VIEW_CLOSED};
    return volumes;
}

struct volumes *volumes_open_replayed(const struct medium *medium, const struct table *table)
{
    struct volumes *volumes = volumes_open(medium, table, false);
    volumes->replays = true;
    return volumes;
}

struct volumes *volumes_over_directories(const struct table *table, const char *const *directories)
{
    struct volumes *volumes = volumes_open(NULL, table, true);
    for (size_t i = 0; i < table->count; i++) {
        volumes->items[i].directory = directories[i];
        volumes->items[i].is_open = directories[i] != NULL;
    }
    return volumes;
}

void volumes_watch(struct volumes *volumes, struct volume_watcher watcher)
{
    for (size_t i = 0; i < volumes->table->count; i++) {
        volumes->items[i].watcher = watcher;
        volumes->items[i].number = volumes->table->items[i].number;
    }
}

static bool holds_files(const char *type)
{
    return filesystem_kind(type)->holds_tree || filesystem_kind(type)->holds_plain_files;
}

static int open_volume(const struct medium *medium, const struct partition *partition, struct volume *volume)
{
    AUTO(users_free) struct users mounted = {0};
    if (streq(partition->fs.type, "vfat") && !TRY(partition_mount_find(medium, partition, &mounted))) {
        TRY(require_root("look into a disk's filesystems"));
        TRY(program_require("mdir", "mtools"));
        TRY(partition_reach(medium, partition, volume->writable));
        struct region region = region_of(medium, partition);
        return loop_open(region.medium, region.start, region.size, volume->writable, &volume->fat.loop);
    }
    TRY(private_mount_open(medium, partition, volume->writable, NULL, &volume->mount));
    volume->directory = volume->mount.path;
    return 0;
}

static int open_replayed(const struct medium *medium, const struct partition *partition,
                         struct volume *volume)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct region region = region_of(medium, partition);
    AUTO(users_free) struct users mounted = {0};
    AUTO(range_claim_release) struct range_claim claim = {0};
    if (!filesystem->has_logged_writes ||
        TRY(partition_mount_find_or_claim(medium, partition, &mounted, &claim)) ||
        !TRY(filesystem->has_logged_writes(&region))) {
        range_claim_release(&claim);
        return open_volume(medium, partition, volume);
    }
    int status = view_open_throwaway(medium, &volume->view);
    if (status == 0 && (status = open_volume(&volume->view.medium, partition, volume)) < 0) {
        view_check(&volume->view); /* for its better cause */
        view_close(&volume->view);
    }
    TRY(with_context(status, "cannot read the journal of partition %u of %s", partition->number,
                     medium->path));
    volume->claim = claim;
    claim = (struct range_claim){0};
    return 0;
}

int volumes_get(struct volumes *volumes, unsigned number, struct volume **out)
{
    const struct partition *partition = table_find(volumes->table, number);
    if (!partition && volumes->lender)
        return volumes_get(volumes->lender, number, out);
    struct volume *volume = partition ? &volumes->items[partition - volumes->table->items] : NULL;
    if (!volume || (!volume->is_open && (!volumes->medium || !holds_files(partition->fs.type))))
        return 0;
    if (!volume->is_open)
        TRY((volumes->replays ? open_replayed : open_volume)(volumes->medium, partition, volume));
    volume->is_open = true;
    *out = volume;
    return 1;
}

void volumes_borrow(struct volumes *volumes, struct volumes *lender)
{
    volumes->lender = lender;
}

void volumes_return(struct volumes **volumes)
{
    (*volumes)->lender = NULL;
}

void volumes_lend(const struct volumes *volumes)
{
    for (size_t i = 0; i < volumes->table->count; i++)
        private_mount_lend(volumes->medium, &volumes->table->items[i], &volumes->items[i].mount);
}

void volumes_take_changes(struct volumes *volumes, unsigned number, struct strings *out)
{
    struct volume *volume = &volumes->items[table_find(volumes->table, number) - volumes->table->items];
    *out = volume->changes;
    volume->changes = (struct strings){0};
}

int volumes_close(struct volumes **volumes)
{
    int status = 0;
    for (size_t i = 0; *volumes && i < PARTITION_LIMIT; i++) {
        struct volume *volume = &(*volumes)->items[i];
        if (status < 0)
            private_mount_release(&volume->mount);
        else
            status = private_mount_close(&volume->mount);
        fat_files_close(&volume->fat);
        view_close(&volume->view);
        range_claim_release(&volume->claim);
        strings_free(&volume->changes);
    }
    free_pointer(volumes);
    return status;
}

void volumes_release(struct volumes **volumes)
{
    struct error earlier = *error_last();
    volumes_close(volumes);
    *error_last() = earlier;
}
