#include "bootshift/migration/difference.h"

#include "bootshift/base/sysroot.h"
#include "bootshift/disk/packed.h"
#include "bootshift/fs/damage.h"
#include "bootshift/migration/observe.h"
#include "migration/pair_mapping.h"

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
        return system_disk_open_any(name, out);
    if (!TRY(drive_of_mount("/", &root)))
        return with_remedy(refuse("the running system's disk cannot be found"),
                           "Name the disk to compare with, with --from.");
    AUTO_FREE char *node = sys_device(root.disk);
    return system_disk_open(node, out);
}

static void note_unreplayed(const struct system_disk *disk, struct notes *notes)
{
    if (disk->hides_journal)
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
    enum side side = pair->facts.world.anchor;
    if (record_side_of(&pair->facts.record, other->table) != other_side(side) ||
        !pair->facts.disks[other_side(side)].chain.has_system)
        return 0;
    note_unreplayed(&pair->facts.disks[side], notes);
    TRY(stranded_list(pair, side, out->with_deleted, &out->files));
    return 1;
}

int difference_find(const struct settings *settings, const char *name, const char *other_name,
                    struct difference *out, struct notes *notes)
{
    AUTO(system_disk_release) struct system_disk disk = {0};
    AUTO(system_disk_release) struct system_disk other = {0};
    TRY(require_root("compare two disks"));
    TRY(system_disk_open_any(name, &disk));
    TRY(open_other(other_name, &other));
    out->other = xstrdup(other.medium->path);
    if (place_overlaps(&disk.medium->place, disk.medium->size, &other.medium->place, other.medium->size))
        return with_remedy(refuse("%s and %s are the same disk", name, other.medium->path),
                           "Name the disk to compare with, with --from.");
    if (!disk.table->count) {
        TRY(damage_refuse(disk.medium));
        return refuse("%s has no partition table", name);
    }
    if (!is_packed_name(name) && TRY(compare_as_pair(settings, &disk, &other, out, notes)))
        return 0;
    TRY(system_disk_load(&disk, false));
    if (!system_disk_can_start(&disk))
        TRY(damage_refuse(disk.medium));
    other.volumes = volumes_open(other.medium, other.table, false);
    note_unreplayed(&disk, notes);
    const struct disk_comparison comparison = {.holder = system_disk_files(&disk),
                                               .other = system_disk_files(&other),
                                               .chain = &disk.chain,
                                               .counts_deletions = true,
                                               .lists_deletions = out->with_deleted};
    if (!TRY(compare_copies(&comparison, &out->files)))
        return with_remedy(refuse("%s and %s are not copies of one system", name, other.medium->path),
                           "Name the disk that it was copied from, or another copy of that, with --from.");
    return 0;
}
