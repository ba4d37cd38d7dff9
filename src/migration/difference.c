#include "bootshift/migration/difference.h"

#include "bootshift/base/sysroot.h"
#include "bootshift/migration/observe.h"

#include <stdlib.h>

void difference_free(struct difference *difference)
{
    sole_files_free(&difference->files);
    free(difference->other);
}

static int open_other(const char *name, struct system_disk *out)
{
    struct mounted_from root;
    if (name)
        return system_disk_open(name, out);
    if (!TRY(drive_of_mount("/", &root)))
        return with_remedy(refuse("the running system's disk cannot be found"),
                           "Name the disk to compare with, with --from.");
    AUTO_FREE char *node = sys_device(root.disk);
    return system_disk_open(node, out);
}

static void note_unreplayed(const struct system_disk *disk, struct notes *notes)
{
    if (system_disk_awaits_replay(disk))
        note_set_remedy(note_add(notes, NOTE_FAULT, "not-replayed",
                                 "%s was not cleanly unmounted, so its latest files may not show.",
                                 disk->medium->path),
                        "Mount and unmount it once, and run this again.");
}

/* Returns 1 if the two are a migration's. */
static int compare_as_pair(const struct settings *settings, const struct system_disk *disk,
                           const struct system_disk *other, struct difference *out, struct notes *notes)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    if (pair_open(pair, disk->medium->path) <= 0)
        return 0;
    enum side side = pair->world.anchor;
    if (record_side_of(&pair->record, other->table) != other_side(side) ||
        !pair->disks[other_side(side)].chain.has_system)
        return 0;
    note_unreplayed(&pair->disks[side], notes);
    TRY(stranded_list(pair, side, &out->files));
    return 1;
}

int difference_find(const struct settings *settings, const char *name, const char *other_name,
                    struct difference *out, struct notes *notes)
{
    AUTO(system_disk_release) struct system_disk disk = {0};
    AUTO(system_disk_release) struct system_disk other = {0};
    TRY(require_root("compare two disks"));
    TRY(system_disk_open(name, &disk));
    TRY(open_other(other_name, &other));
    out->other = xstrdup(other.medium->path);
    if (place_overlaps(&disk.medium->place, disk.medium->size, &other.medium->place, other.medium->size))
        return with_remedy(refuse("%s and %s are the same disk", name, other.medium->path),
                           "Name the disk to compare with, with --from.");
    if (!disk.table->count)
        return refuse("%s has no partition table", name);
    if (TRY(compare_as_pair(settings, &disk, &other, out, notes)))
        return 0;
    TRY(system_disk_load(&disk, false));
    other.volumes = volumes_open(other.medium, other.table, false);
    AUTO(disk_comparison_free)
    struct disk_comparison comparison = {.holder = {disk.medium, disk.table, disk.volumes},
                                         .other = {other.medium, other.table, other.volumes},
                                         .chain = &disk.chain};
    FOR_EACH (partition, disk.table) {
        const struct partition *twin = table_find(other.table, partition->number);
        *LIST_APPEND(&comparison.partitions) = (struct compared_partition){
            .number = partition->number,
            .counterpart = twin && streq(twin->fs.type, partition->fs.type) ? twin->number : 0};
    }
    note_unreplayed(&disk, notes);
    return compare_disks(&comparison, &out->files);
}
