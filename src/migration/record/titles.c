/* What messages call a migration's disks. */
#include "bootshift/migration/record.h"

#include <string.h>

const char *old_disk_noun(enum bus bus, bool is_a_drive)
{
    if (bus == BUS_SD || bus == BUS_EMMC)
        return bus == BUS_SD ? "card" : "eMMC";
    return is_a_drive || bus == BUS_NVME || bus == BUS_SATA ? "old drive" : "old disk";
}

void record_name_disks(const struct record *record)
{
    const char *old = old_disk_noun(record->disks[SIDE_CARD].bus, record->card_is_a_drive);
    const struct recorded_disk *third = &record->boot_disk;
    bool is_a_card = third->bus == BUS_SD || third->bus == BUS_EMMC;
    disk_names_set(old, !*third->id ? old : is_a_card ? old_disk_noun(third->bus, false) : "boot disk");
}

const char *side_title(enum side side)
{
    return reword(side == SIDE_CARD ? "the card" : "the drive") + strlen("the ");
}
