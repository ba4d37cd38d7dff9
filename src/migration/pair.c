#include "bootshift/migration/pair.h"

#include "bootshift/system/shared_boot.h"

#include <stdlib.h>

struct pair *pair_new(const struct settings *settings, struct notes *notes)
{
    struct pair *pair = xalloc(sizeof(*pair));
    pair->settings = settings;
    pair->notes = notes;
    pair->projected = xalloc(sizeof(*pair->projected));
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
    free(pair->projected);
    free(pair);
    *freed = NULL;
}

struct system_disk *pair_loader(struct pair *pair)
{
    return pair->record.starter.id[0] ? &pair->starter : &pair->disks[SIDE_CARD];
}

/* A third disk's boot files name little but the root. */
static const struct table *project(const struct pair *pair, const struct system_disk *from, enum side side)
{
    const struct system_disk *disk = &pair->disks[side];
    AUTO(mapping_free) struct mapping mapping = {0};
    bool is_other = from == &pair->disks[other_side(side)] && pair->record.mapping.count;
    if (is_other)
        mapping_copy(&pair->record.mapping, side == SIDE_CARD, &mapping);
    else
        *LIST_APPEND(&mapping) = (struct transfer){.from.partition = from->chain.root,
                                                   .to.partition = pair->record.disks[side].root};
    mapping_project(&mapping, is_other ? from->table : NULL, disk->table, pair->projected);
    return pair->projected;
}

struct retarget pair_destination(const struct pair *pair, const struct system_disk *from, enum side side)
{
    const struct system_disk *disk = &pair->disks[side];
    const struct drive *drive = &disk->medium->drive;
    bool is_drive = side == SIDE_DRIVE || pair->record.card_is_a_drive;
    return (struct retarget){.table = project(pair, from, side),
                             .bus = is_drive ? board_bus(&pair->board, drive) : BUS_OTHER,
                             .drive_name = is_drive && pair->runs_here && drive->name[0] ? drive->name : NULL,
                             .allowed = pair->settings->allowed};
}

int pair_mark_loader(struct pair *pair)
{
    struct system_disk *loader = pair_loader(pair);
    AUTO(text_free) struct text mark = {0};
    moved_to_add(project(pair, loader, SIDE_DRIVE), &mark);
    if (loader == &pair->starter)
        moved_to_add(project(pair, loader, SIDE_CARD), &mark);
    TRY(system_disk_change(loader, EDIT_WRITE, MOVED_TO_PATH, mark.data));
    return system_disk_reload(loader);
}
