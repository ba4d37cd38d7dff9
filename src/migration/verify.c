#include "bootshift/migration/verify.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/disk/unfinished.h"
#include "bootshift/migration/system_disk.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"

#include <stdlib.h>
#include <unistd.h>

static int place(const char *mount_point, struct placement *out)
{
    if (!TRY(drive_of_mount(mount_point, &out->from)))
        return 0;
    out->mount_point = mount_point;
    drive_describe(out->from.disk, &out->drive);
    return 1;
}

static bool is_card(const struct drive *drive)
{
    return drive->bus == BUS_SD || drive->bus == BUS_EMMC;
}

static bool boot_belongs_on_card(const struct running_system *system)
{
    if (system->side == SIDE_DRIVE)
        return system->record.mode == BOOT_MODE_ROOT_ONLY;
    struct board board;
    struct boot_choice choice;
    const struct boot_target target = {&system->root.drive, system->root.drive.sector_size, TABLE_MBR};
    return sys_exists(ROOT_ONLY_PATH) ||
           (board_detect(migration_settings, &board, NULL) >= 0 && !board.is_generic &&
            board_choose_mode(&board, &target, BOOT_MODE_AUTO, &choice) >= 0 &&
            choice.mode == BOOT_MODE_ROOT_ONLY);
}

static void judge_boot(const struct running_system *system, bool root_is_on_card, struct notes *notes)
{
    const struct placement *root = &system->root, *boot = &system->boot;
    if (!boot->mount_point)
        return;
    bool is_split = !streq(root->from.disk, boot->from.disk);
    bool should_be_split = !root_is_on_card && boot_belongs_on_card(system);
    if (is_split && !should_be_split)
        note_set_remedy(
            note_add(notes, NOTE_FAULT, "boot-on-other-disk",
                     "/ is on /dev/%s, but %s is on /dev/%s, another disk. Kernel upgrades may not "
                     "reach the disk that the board starts from.",
                     root->from.device, boot->mount_point, boot->from.device),
            "Correct the line for %s in /etc/fstab, or detach /dev/%s, and reboot.", boot->mount_point,
            boot->from.disk);
    else if (!is_split && should_be_split && system->side == SIDE_DRIVE && !sys_exists("/media/mmcboot/boot"))
        note_add(notes, NOTE_FAULT, "boot-not-on-card",
                 "The board starts the card's kernel, but %s is on /dev/%s, so upgrades do not reach it.",
                 boot->mount_point, boot->from.device);
}

int verify_running(struct running_system *out, struct notes *notes)
{
    if (!TRY(place("/", &out->root)))
        return fail("the list of mounts has no root");
    for (const char *const *usual = ARGV(BOOT_MOUNT_POINTS); *usual; usual++)
        if (place(*usual, &out->boot) > 0)
            break;
    int found = record_load_running(&out->record);
    if (found < 0)
        note_add(notes, NOTE_WARNING, "bad-record", "The migration's record cannot be read: %s.",
                 error_last()->cause);
    if (found > 0)
        out->side = record_running_side(&out->record);

    bool root_is_on_card = out->side == SIDE_CARD || (out->side == SIDE_NEITHER && is_card(&out->root.drive));
    bool card_is_wanted = out->side == SIDE_CARD && out->record.stage == STAGE_ROLLED_BACK;
    if (root_is_on_card && !card_is_wanted)
        note_add(notes, NOTE_FAULT, "root-on-card", "/ is on the card (/dev/%s), not on a drive.",
                 out->root.from.device);
    /* A stuck switch is no reason for the first-boot unit not to try again. */
    if (out->side != SIDE_NEITHER && !record_is_stuck(&out->record))
        record_warn(&out->record, out->side, out->side == SIDE_DRIVE ? NOTE_FAULT : NOTE_WARNING, notes);
    judge_boot(out, root_is_on_card, notes);
    return 0;
}

void running_system_free(struct running_system *system)
{
    record_free(&system->record);
}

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

static int check_chain(const struct medium *medium, const struct table *table, struct notes *notes)
{
    AUTO(neighbours_free) struct neighbours others = {0};
    AUTO(volumes_release) struct volumes *volumes = volumes_open(medium, table, false);
    list_neighbours(medium, &others);
    return chain_check(&(struct attached_disk){medium->path, table, volumes, {0}}, others.items, others.count,
                       notes);
}

int verify_next_boot(const struct running_system *system, struct notes *notes)
{
    if (system->side == SIDE_DRIVE && record_is_stuck(&system->record))
        record_warn(&system->record, SIDE_DRIVE, NOTE_FAULT, notes);
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO_FREE char *path = sys_device(system->root.from.disk);
    if (geteuid() != 0 || access(path, F_OK) < 0)
        return 0;
    TRY(medium_open(path, &medium));
    TRY(table_read(&medium, table));
    return table->count ? check_chain(&medium, table, notes) : 0;
}

/* A root-only drive boots only through its card. */
static void check_card(const struct medium *medium, const struct table *table, struct notes *notes)
{
    AUTO(system_disk_release) struct system_disk drive = {.medium = medium, .table = table};
    AUTO(system_disk_release) struct system_disk card = {0};
    AUTO(record_free) struct record record = {0};
    if (system_disk_load(&drive, false) < 0 || system_disk_read_record(&drive, &record) <= 0 ||
        record.mode != BOOT_MODE_ROOT_ONLY || !table_is(table, &record.drive))
        return;
    if (system_disk_find(&record.card, &card) <= 0)
        note_add(notes, NOTE_WARNING, "card-unchecked", "%s boots through a card that is not attached.",
                 medium->path);
    else if (chain_starts_moved_root(&card.chain))
        note_add(notes, NOTE_INFO, "boots-through-card", "%s boots through the card, %s.", medium->path,
                 card.medium->path);
    else if (record.trial != TRIAL_TRYBOOT || record.stage != STAGE_SWITCHED)
        note_add(notes, NOTE_FAULT, "card-leads-elsewhere",
                 "%s boots only through the card %s, whose boot files do not name it.", medium->path,
                 card.medium->path);
}

int verify_disk(const char *name, struct notes *notes)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    struct unfinished mark;
    TRY(require_root("look into a disk's filesystems"));
    TRY(medium_open(name, &medium));
    if (TRY(unfinished_read(&medium, &mark))) {
        note_set_remedy(
            note_add(notes, NOTE_FAULT, "unfinished", "%s holds a copy that was cut short.", medium.path),
            "Run the same clone or migrate again.");
        return 0;
    }
    TRY(table_read(&medium, table));
    if (table->kind == TABLE_NONE) {
        note_add(notes, NOTE_FAULT, "no-table", "%s has no partition table.", medium.path);
        return 0;
    }
    TRY(table_check(&medium, table, notes));
    int has_system = check_chain(&medium, table, notes);
    if (has_system < 0)
        note_add(notes, NOTE_FAULT, "unreadable", "%s: %s.", medium.path, error_last()->cause);
    if (has_system > 0)
        check_card(&medium, table, notes);
    /* For a copy these are its source's business; here they are the question. */
    FOR_EACH (note, notes)
        if (streq(note->code, CHAIN_MISSING_KERNEL) || streq(note->code, CHAIN_NO_SYSTEM) ||
            streq(note->code, CHAIN_MISSING_INIT) || streq(note->code, CHAIN_HIDDEN))
            note->level = NOTE_FAULT;
    return has_system > 0;
}
