#include "bootshift/migration/system_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/disk/attached.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/system/system.h"

#include <stdlib.h>

bool table_is(const struct table *table, const struct recorded_disk *recorded)
{
    if (!streq(table->id, recorded->id))
        return false;
    /* A root whose superblock is damaged has no UUID left. */
    FOR_EACH (partition, table)
        if (streq(partition->fs.uuid, recorded->root_uuid) ||
            (partition->number == recorded->root && !*partition->fs.type))
            return true;
    return false;
}

int system_disk_reload(struct system_disk *disk)
{
    chain_free(&disk->chain);
    TRY(with_context(chain_load(disk->volumes, disk->table, NULL, &disk->chain), "%s", disk->medium->path));
    /* No record is kept in an empty root, or in one of a kind that bootshift does not open. */
    struct volume *root;
    if (disk->chain.has_system)
        disk->chain.has_system =
            !disk->chain.root_flaw && TRY(volumes_get(disk->volumes, disk->chain.root, &root));
    return 0;
}

int system_disk_load(struct system_disk *disk, bool writable)
{
    chain_free(&disk->chain);
    TRY(volumes_close(&disk->volumes));
    disk->volumes = volumes_open(disk->medium, disk->table, writable);
    return system_disk_reload(disk);
}

int system_disk_make_writable(struct system_disk *disk)
{
    if (!disk->medium)
        return 0;
    TRY(claim_share(disk->medium, true));
    return system_disk_load(disk, true);
}

int system_disk_open(const char *name, struct system_disk *out)
{
    out->own_medium = MEDIUM_CLOSED;
    out->table = out->own_table = xalloc(sizeof(*out->own_table));
    TRY(medium_open(name, &out->own_medium));
    out->medium = &out->own_medium;
    TRY(table_read(out->medium, out->own_table));
    return system_disk_load(out, false);
}

int system_disk_find(const struct recorded_disk *wanted, struct system_disk *out)
{
    AUTO(strings_free) struct strings candidates = {0};
    AUTO(drives_free) struct drives drives = {0};
    struct mounted_from root;
    if (drive_of_mount("/", &root) > 0)
        strings_format(&candidates, "/dev/%s", root.disk);
    if (wanted->path[0] == '/')
        strings_add(&candidates, wanted->path);
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        strings_format(&candidates, "/dev/%s", drive->name);

    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    FOR_EACH (candidate, &candidates)
        if (attached_table(*candidate, table) && table_is(table, wanted)) {
            TRY(system_disk_open(*candidate, out));
            return 1;
        }
    return 0;
}

/* The root, and then the boot partition if that is another one that takes a stamp. NULL past the last. */
static const struct partition *stamped_partition(const struct system_disk *disk, unsigned index,
                                                 struct volume **volume)
{
    const struct boot_chain *chain = &disk->chain;
    if (!chain->has_system || index > (chain->boot != chain->root))
        return NULL;
    const struct partition *partition = table_find(disk->table, index ? chain->boot : chain->root);
    bool takes_stamp = partition && !streq(partition->fs.type, "vfat") &&
                       volumes_get(disk->volumes, partition->number, volume) > 0;
    return takes_stamp ? partition : NULL;
}

void system_disk_check_unused(struct system_disk *disk)
{
    const struct partition *partition;
    struct volume *volume;
    disk->is_unused_copy = true;
    for (unsigned i = 0; (partition = stamped_partition(disk, i, &volume)); i++) {
        AUTO_FREE char *evidence = NULL;
        disk->is_unused_copy &= stamp_find_later_use(disk->medium, partition, volume, &evidence) == 0;
    }
}

static int stamp_anew(const struct system_disk *disk)
{
    const struct partition *partition;
    struct volume *volume;
    for (unsigned i = 0; (partition = stamped_partition(disk, i, &volume)); i++)
        TRY(stamp_set(disk->medium, partition, volume));
    return 0;
}

int system_disk_close(struct system_disk *disk)
{
    int status = disk->is_unused_copy ? stamp_anew(disk) : 0;
    chain_free(&disk->chain);
    if (volumes_close(&disk->volumes) < 0)
        status = ERROR_FAILED;
    if (disk->own_table)
        medium_close(&disk->own_medium);
    free(disk->own_table);
    *disk = (struct system_disk){0};
    return status;
}

void system_disk_release(struct system_disk *disk)
{
    struct error earlier = *error_last();
    system_disk_close(disk);
    *error_last() = earlier;
}

struct volume *system_disk_boot(const struct system_disk *disk)
{
    struct volume *volume;
    return disk->volumes && volumes_get(disk->volumes, disk->chain.boot, &volume) > 0 ? volume : NULL;
}

int system_disk_read_record(const struct system_disk *disk, struct record *out)
{
    AUTO(text_free) struct text text = {0};
    if (!disk->chain.has_system || !TRY(system_read(&disk->chain, RECORD_PATH, RECORD_SIZE_LIMIT, &text)))
        return 0;
    TRY(with_context(record_parse(&text, out), "%s on %s", RECORD_PATH, disk->medium->path));
    return 1;
}

int system_disk_write_record(const struct system_disk *disk, const struct record *record, enum side side)
{
    if (!disk->chain.has_system)
        return 0;
    AUTO(text_free) struct text document = {0};
    AUTO(text_free) struct text message = {0};
    AUTO(edits_free) struct edits edits = {0};
    record_print(record, side, &document);
    text_add_string(&message, "bootshift: ");
    bool is_news = record_explain(record, side, &message) == NOTE_WARNING || side == SIDE_DRIVE;
    text_add_string(&message, "\n");
    TRY(system_edit(&disk->chain, EDIT_WRITE, RECORD_PATH, document.data, "record", &edits));
    TRY(system_edit(&disk->chain, is_news ? EDIT_WRITE : EDIT_REMOVE, MESSAGE_PATH, message.data, "message",
                    &edits));
    return edits_apply(&edits, disk->volumes);
}

int record_save(const struct record *record, const struct system_disk *card, const struct system_disk *drive)
{
    TRY(system_disk_write_record(drive, record, SIDE_DRIVE));
    TRY(system_disk_write_record(card, record, SIDE_CARD));
    return record_save_state_dir(record);
}
