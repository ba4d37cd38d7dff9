/* Whether a board still needs a disk in order to start. */
#include "bootshift/base/error.h"
#include "bootshift/base/settings.h"
#include "bootshift/migration/switch.h"
#include "bootshift/migration/system_disk.h"

#define SAFE_ORDER "The safe order is: bootshift rollback, reboot, bootshift wipe, bootshift bench."

static bool leads_to(const struct record *record, const struct table *table)
{
    return record_is_in_force(record) && table_is(table, &record->drive);
}

/* The card's own record is the one that a rollback always updates. */
static int check_record(const struct record *record, const struct medium *disk, const struct table *table,
                        const struct table *card_in_hand)
{
    if (!leads_to(record, table) || (card_in_hand && table_is(card_in_hand, &record->card)))
        return 0;
    AUTO(system_disk_release) struct system_disk card = {0};
    AUTO(record_free) struct record current = {0};
    if (system_disk_find(&record->card, &card) <= 0)
        return record->mode == BOOT_MODE_FULL
                   ? 0
                   : refuse("%s is the root that a card, which is not attached here, starts", disk->path);
    if (system_disk_read_record(&card, &current) <= 0 || !leads_to(&current, table))
        return 0;
    return refuse("%s still leads to %s, to which %s was migrated",
                  current.card_starts_drive ? "the card's boot configuration" : "the boot order", disk->path,
                  card.medium->path);
}

static int check_records(const struct medium *disk, const struct table *table,
                         const struct table *card_in_hand)
{
    AUTO(record_free) struct record running = {0};
    if (record_load_running(&running) > 0) {
        if (running.kept_on == SIDE_DRIVE && running.mode == BOOT_MODE_ROOT_ONLY &&
            table_is(table, &running.card))
            return refuse("%s holds the loader and the kernel of the running system", disk->path);
        TRY(check_record(&running, disk, table, card_in_hand));
    }
    AUTO(system_disk_release) struct system_disk drive = {.medium = disk, .table = table};
    AUTO(record_free) struct record own = {0};
    bool has_record = system_disk_load(&drive, false) >= 0 && system_disk_read_record(&drive, &own) > 0;
    if (has_record && own.mode == BOOT_MODE_ROOT_ONLY && record_is_in_force(&own) &&
        table_is(table, &own.card))
        return refuse("%s holds the loader and the kernel of the drive to which it was migrated", disk->path);
    return has_record ? check_record(&own, disk, table, card_in_hand) : 0;
}

int migration_check_unneeded(const struct medium *disk, const struct table *table,
                             const struct table *card_in_hand)
{
    if (disk->fd < 0 || !table->count)
        return 0;
    return guard(migration_settings->allowed, GUARD_STILL_NEEDED,
                 with_remedy(check_records(disk, table, card_in_hand), SAFE_ORDER));
}
