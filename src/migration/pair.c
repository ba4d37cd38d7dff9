#include "bootshift/migration/pair.h"

#include "bootshift/system/shared_boot.h"

#include <stdlib.h>

struct pair *pair_new(const struct settings *settings, struct notes *notes)
{
    struct pair *pair = xalloc(sizeof(*pair));
    pair->request.settings = settings;
    pair->request.notes = notes;
    pair->plan.projected = xalloc(sizeof(*pair->plan.projected));
    pair->plan.mapping = xalloc(sizeof(*pair->plan.mapping));
    return pair;
}

int pair_close(struct pair *pair)
{
    TRY(system_disk_close(&pair->facts.boot_disk));
    TRY(system_disk_close(&pair->facts.disks[SIDE_CARD]));
    return system_disk_close(&pair->facts.disks[SIDE_DRIVE]);
}

void pair_free(struct pair **freed)
{
    struct pair *pair = *freed;
    if (!pair)
        return;
    system_disk_release(&pair->facts.boot_disk);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        system_disk_release(&pair->facts.disks[side]);
    record_free(&pair->facts.record);
    firmware_change_free(&pair->plan.firmware);
    strings_free(&pair->plan.card_files);
    free(pair->plan.projected);
    mapping_free(pair->plan.mapping);
    free(pair->plan.mapping);
    free(pair);
    *freed = NULL;
}

struct system_disk *pair_loader(struct pair *pair)
{
    return pair->facts.record.boot_disk.id[0] ? &pair->facts.boot_disk : &pair->facts.disks[SIDE_CARD];
}

/* A third disk's boot files name little but the root. */
static const struct table *project(const struct pair *pair, const struct system_disk *from, enum side side)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    AUTO(mapping_free) struct mapping mapping = {0};
    bool is_other = from == &pair->facts.disks[other_side(side)] && pair->facts.record.mapping.count;
    if (is_other)
        mapping_copy(&pair->facts.record.mapping, side == SIDE_CARD, &mapping);
    else
        *LIST_APPEND(&mapping) = (struct transfer){.from.partition = from->chain.root,
                                                   .to.partition = pair->facts.record.disks[side].root};
    mapping_project(&mapping, is_other ? from->table : NULL, disk->table, pair->plan.projected);
    return pair->plan.projected;
}

struct retarget pair_destination(const struct pair *pair, const struct system_disk *from, enum side side)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    const struct drive *drive = &disk->medium->drive;
    bool is_drive = side == SIDE_DRIVE || pair->facts.record.card_is_a_drive;
    mapping_free(pair->plan.mapping);
    mapping_copy(&pair->facts.record.mapping, side == SIDE_CARD, pair->plan.mapping);
    return (struct retarget){
        .table = project(pair, from, side),
        .mapping = from == &pair->facts.disks[other_side(side)] ? pair->plan.mapping : NULL,
        .root = shape_find(&pair->plan.mapping->to, "/"),
        .bus = is_drive ? board_bus(&pair->facts.board, drive) : BUS_OTHER,
        .drive_name = is_drive && pair->facts.runs_here && drive->name[0] ? drive->name : NULL,
        .allowed = pair->request.settings->allowed};
}

int pair_mark_loader(struct pair *pair)
{
    struct system_disk *loader = pair_loader(pair);
    AUTO(text_free) struct text mark = {0};
    moved_to_add(project(pair, loader, SIDE_DRIVE), &mark);
    if (loader == &pair->facts.boot_disk)
        moved_to_add(project(pair, loader, SIDE_CARD), &mark);
    TRY(system_disk_change(loader, EDIT_WRITE, MOVED_TO_PATH, mark.data));
    return system_disk_reload(loader);
}
