#include "bootshift/commands/verify_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/disk/attached.h"
#include "bootshift/disk/unfinished.h"
#include "bootshift/fs/damage.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/packed_view.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/system/chain.h"
#include "bootshift/system/system.h"
#include "bootshift/system/unlock.h"

#include <stdlib.h>
#include <unistd.h>

struct neighbours {
    struct attached_disk *items;
    size_t count;
};

static void neighbours_free(struct neighbours *neighbours)
{
    FOR_EACH (disk, neighbours) {
        free((void *)disk->name);
        free((void *)disk->table);
    }
    free(neighbours->items);
}

/* An image file is attached to nothing, so no disk can be mistaken for it. */
static void list_neighbours(const struct medium *disk, struct neighbours *out)
{
    AUTO(drives_free) struct drives drives = {0};
    if (!disk->is_image)
        drives_list(&drives);
    FOR_EACH (drive, &drives) {
        AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
        AUTO_FREE char *path = sys_device(drive->name);
        AUTO_FREE struct table *table = xalloc(sizeof(*table));
        if (medium_open(path, &medium) < 0 ||
            place_overlaps(&medium.place, medium.size, &disk->place, disk->size) ||
            table_read(&medium, table) < 0)
            continue;
        *LIST_APPEND(out) = (struct attached_disk){.name = path, .table = table};
        path = NULL;
        table = NULL;
    }
}

static int check_chain(const struct medium *medium, const struct table *table, unsigned root,
                       struct notes *notes)
{
    AUTO(neighbours_free) struct neighbours others = {0};
    AUTO(volumes_release) struct volumes *volumes = volumes_open(medium, table, false);
    const char *running =
        !medium->is_image && drive_holds_root(medium->drive.name) ? medium->drive.name : NULL;
    list_neighbours(medium, &others);
    const struct attached_disk disk = {medium->path, table, volumes, {.running_name = running, .root = root}};
    AUTO(chain_free) struct boot_chain chain = {0};
    int has_system = TRY(chain_check(&disk, others.items, others.count, notes));
    if (has_system && !notes_first(notes, NOTE_FAULT) && chain_load(volumes, table, &disk.hints, &chain) >= 0)
        chain_check_initramfs(&chain, medium->path, notes);
    return has_system;
}

int verify_running_disk(const char *name, unsigned root, struct notes *notes)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO_FREE char *path = sys_device(name);
    if (geteuid() != 0 || access(path, F_OK) < 0)
        return 0;
    TRY(medium_open(path, &medium));
    TRY(table_read(&medium, table));
    return table->count ? check_chain(&medium, table, root, notes) : 0;
}

static int64_t instant_of(const struct medium *medium, const struct table *table)
{
    AUTO(volumes_release) struct volumes *volumes = volumes_open(medium, table, false);
    int64_t oldest = 0;
    FOR_EACH (partition, table) {
        const struct filesystem *filesystem = filesystem_find(partition->fs.type);
        struct volume *volume;
        int64_t instant;
        if (filesystem && filesystem->holds_tree && volumes_get(volumes, partition->number, &volume) > 0 &&
            stamp_read_instant(volume, &instant) > 0 && (!oldest || instant < oldest))
            oldest = instant;
    }
    return lineage_age(&(struct open_disk){medium, table, volumes}, oldest / 1000000000);
}

static bool has_sound_root(const struct medium *medium, unsigned root)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO(volumes_release) struct volumes *volumes = NULL;
    AUTO(chain_free) struct boot_chain chain = {0};
    if (table_read(medium, table) < 0)
        return false;
    volumes = volumes_open(medium, table, false);
    return chain_load(volumes, table, &(struct root_hints){.root = root}, &chain) >= 0 &&
           (chain.is_appliance || (chain.has_system && *table_find(table, chain.root)->fs.type));
}

void disk_note_damage(const char *name, struct notes *notes)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO(damage_free) struct damage damage = {0};
    AUTO_FREE char *path = sys_device(name);
    if (medium_open(path, &medium) >= 0 && damage_find(&medium, &damage))
        damage_note(&medium, &damage, NOTE_WARNING, notes);
}

int verify_disk(const char *name, unsigned root, int64_t *instant, struct notes *notes)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    struct unfinished mark;
    TRY(require_root("look into a disk's filesystems"));
    *instant = 0;
    TRY(is_packed_name(name) ? packed_open(name, &medium) : medium_open(name, &medium));
    if (TRY(unfinished_read(&medium, &mark))) {
        struct note *note =
            note_add(notes, NOTE_FAULT, "unfinished",
                     "%s holds %s that was cut short, and shows no partition table until that is finished.",
                     medium.path, mark.is_update ? "an update" : "a copy");
        if (mark.is_update)
            note_set_remedy(note,
                            "Run the same update again, or without its source 'bootshift clone --update %s'.",
                            medium.path);
        else
            note_set_remedy(note, "Run the same clone or migrate again.");
        return 0;
    }
    AUTO(damage_free) struct damage damage = {0};
    if (damage_find(&medium, &damage)) {
        bool is_fatal = damage.lost_table || damage.lost_boot_partition || !has_sound_root(&medium, root);
        damage_note(&medium, &damage, is_fatal ? NOTE_FAULT : NOTE_WARNING, notes);
        if (is_fatal)
            return 0;
    }
    TRY(table_read(&medium, table));
    if (table->kind == TABLE_NONE) {
        TRY(packed_refuse_misnamed(&medium));
        note_add(notes, NOTE_FAULT, "no-table", "%s has no partition table.", medium.path);
        return 0;
    }
    TRY(table_check(&medium, table, notes));
    TRY(system_unlock(&medium, table, root, false));
    *instant = instant_of(&medium, table);
    int has_system = check_chain(&medium, table, root, notes);
    if (has_system == ERROR_NO_PROGRAM || has_system == ERROR_REFUSED)
        return has_system;
    if (has_system < 0)
        note_add(notes, NOTE_FAULT, "unreadable", "%s: %s.", medium.path, error_last()->cause);
    /* clone only warns of these, since the source has them too. verify counts them as faults. */
    FOR_EACH (note, notes)
        if (note_verdict(note) == VERDICT_WILL_NOT_BOOT)
            note->level = NOTE_FAULT;
    return has_system > 0;
}

int64_t spare_instant(const char *name)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    return medium_open(name, &medium) < 0 || table_read(&medium, table) < 0 ? 0 : instant_of(&medium, table);
}

void disk_lineage(const char *name, struct lineage *out)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO_FREE char *path = sys_device(name);
    if (!*name || !attached_table(name, table))
        return;
    AUTO(volumes_release) struct volumes *volumes = volumes_open(&medium, table, false);
    if (medium_open(path, &medium) < 0 ||
        lineage_read(&(struct open_disk){&medium, table, volumes}, out) < 0) {
        lineage_free(out);
        lineage_of_original(table, out);
    }
}
