#include "bootshift/migration/pair.h"

#include "bootshift/system/shared_boot.h"

#include <stdlib.h>

struct pair *pair_new(const struct settings *settings, struct notes *notes)
{
    struct pair *pair = xalloc(sizeof(*pair));
    pair->settings = settings;
    pair->notes = notes;
    return pair;
}

int pair_close(struct pair *pair)
{
    TRY(system_disk_close(&pair->starter));
    TRY(system_disk_close(&pair->disks[SIDE_CARD]));
    return system_disk_close(&pair->disks[SIDE_DRIVE]);
}

void pair_free(struct pair **freed)
{
    struct pair *pair = *freed;
    if (!pair)
        return;
    system_disk_release(&pair->starter);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        system_disk_release(&pair->disks[side]);
    record_free(&pair->record);
    firmware_change_free(&pair->firmware);
    strings_free(&pair->card_files);
    free(pair);
    *freed = NULL;
}

struct system_disk *pair_loader(struct pair *pair)
{
    return pair->record.starter.id[0] ? &pair->starter : &pair->disks[SIDE_CARD];
}

struct retarget pair_destination(const struct pair *pair, enum side side)
{
    const struct system_disk *disk = &pair->disks[side];
    const struct drive *drive = &disk->medium->drive;
    bool is_drive = side == SIDE_DRIVE || pair->record.card_is_a_drive;
    return (struct retarget){.table = disk->table,
                             .bus = is_drive ? board_bus(&pair->board, drive) : BUS_OTHER,
                             .drive_name = is_drive && pair->runs_here && drive->name[0] ? drive->name : NULL,
                             .allowed = pair->settings->allowed};
}

int pair_mark_loader(struct pair *pair)
{
    struct system_disk *loader = pair_loader(pair);
    AUTO(text_free) struct text mark = {0};
    moved_to_add(pair->disks[SIDE_DRIVE].table, &mark);
    if (loader == &pair->starter)
        moved_to_add(pair->disks[SIDE_CARD].table, &mark);
    TRY(system_disk_change(loader, EDIT_WRITE, MOVED_TO_PATH, mark.data));
    return system_disk_reload(loader);
}
