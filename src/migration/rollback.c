#include "bootshift/migration/rollback.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/board/firmware.h"
#include "bootshift/disk/claim.h"
#include "bootshift/migration/switch.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"
#include "migration/equipment.h"
#include "migration/undo.h"

#include <unistd.h>

int board_of_record(const struct record *record, struct board *out)
{
    struct settings named = *migration_settings;
    named.board = named.board ? named.board : record->board;
    /* Its profile may have been a local one, on another machine. */
    return board_detect(&named, out, NULL) < 0 ? board_detect(migration_settings, out, NULL) : 0;
}

void board_take_for_another(struct board *board, struct notes *notes)
{
    struct mounted_from root;
    /* An image stands in for a captured tree's own card. */
    int mounted = drive_of_mount("/", &root);
    AUTO_FREE char *node = mounted > 0 ? sys_device(root.disk) : NULL;
    bool is_replay = !mounted || (node && access(node, F_OK) < 0);
    if (!board->is_this_machine || board->is_generic || is_replay)
        return;
    board->is_this_machine = false;
    note_add(
        notes, NOTE_INFO, "another-board",
        "This machine runs from another disk, so its firmware is not taken for that of the card's board.");
}

static int restore_card_files(const struct record *record, struct system_disk *card)
{
    AUTO(edits_free) struct edits edits = {0};
    TRY(undo_revert(record->card_undo, card->volumes));
    /* What a kernel upgrade has written since keeps its news, and gets the card's root back. */
    TRY(system_disk_reload(card));
    TRY(chain_bring_home(&card->chain, &edits));
    TRY(system_edit(&card->chain, EDIT_REMOVE, MOVED_TO_PATH, NULL, "restore", &edits));
    return edits_apply(&edits, card->volumes);
}

static int disarm_firmware(const struct board *board, const struct record *record)
{
    char boot_id[40];
    current_boot_id(boot_id);
    if (!streq(boot_id, record->boot_id) || record->trial < TRIAL_TRYBOOT)
        return 0;
    return firmware_disarm(board, record->trial == TRIAL_TRYBOOT ? ONE_SHOT_TRYBOOT : ONE_SHOT_ORDER);
}

int switch_undo(const struct board *board, const struct record *record, struct system_disk *card,
                struct system_disk *drive, struct notes *notes)
{
    TRY(disarm_firmware(board, record));
    TRY(restore_card_files(record, card));
    bool order_is_back = TRY(firmware_restore(board, record->firmware_undo, system_disk_boot(card), notes));
    if (order_is_back && !record->drive_may_win)
        return 0;
    AUTO(edits_free) struct edits edits = {0};
    if (drive->chain.has_system)
        TRY(undo_revert(record->trial_undo, drive->volumes));
    if (drive->medium)
        TRY(chain_hide(&drive->chain, &edits));
    if (!drive->chain.has_system && !edits.count) {
        note_set_remedy(note_add(notes, NOTE_WARNING, "drive-may-win",
                                 "The board may start the drive whenever that is attached."),
                        "Start the board without the drive.");
        return 0;
    }
    if (edits.count)
        note_add(notes, NOTE_INFO, "drive-hidden",
                 "So that the firmware passes the drive by, its boot files now end in " HIDDEN_SUFFIX ".");
    return edits_apply(&edits, drive->volumes);
}

static int find_card(const char *card_name, struct rollback *out)
{
    if (card_name)
        return system_disk_open(card_name, &out->card);
    AUTO(record_free) struct record own = {0};
    if (!TRY(record_load_running(&own)))
        return with_remedy(refuse("this system has no migration on record"),
                           "To mend a board's card on this computer, name it with --from.");
    if (!TRY(system_disk_find(&own.card, &out->card)))
        return with_remedy(refuse("the card, with the disk ID %s, is not attached", own.card.id),
                           "Put it in, and try again.");
    return 0;
}

/* Before the card has its copy, nothing has been switched on it, but the drive may boot all the same. */
static int read_record(const char *card_name, struct rollback *out)
{
    const char *path = out->card.medium->path;
    if (card_name && !out->card.chain.has_system)
        return with_remedy(
            refuse("%s holds no system that can be read, and so no record of a migration", path),
            "If it is the card, mend its root with fsck first.");
    if (!TRY(system_disk_read_record(&out->card, &out->record)) &&
        (card_name || !TRY(record_load_running(&out->record))))
        return refuse("%s has no migration on record, so there is nothing to undo", path);
    if (table_is(out->card.table, &out->record.card))
        return 0;
    if (table_is(out->card.table, &out->record.drive))
        return with_remedy(refuse("%s is the migration's drive, not its card", path),
                           "Name the card with --from.");
    return refuse("the record on %s is about another card", path);
}

/* The drive's root may be the only one that still works. */
static int check_card_starts(const struct system_disk *card, const struct recorded_disk *recorded)
{
    const char *path = card->medium->path;
    const struct partition *root = table_find(card->table, recorded->root);
    bool has_filesystem = root && *root->fs.type;
    const struct partition *found = table_find(card->table, card->chain.root);
    /* A second system, or a backup of /etc, is not the root that the card would get back. */
    bool is_another = found && !streq(found->fs.uuid, recorded->root_uuid);
    if (card->chain.has_system && is_another && has_filesystem)
        return with_remedy(
            refuse("the card, %s, no longer has its system on partition %u", path, recorded->root),
            "Put that back, or keep to the drive.");
    if (!card->chain.has_system || is_another)
        return with_remedy(
            refuse("the root of the card, %s, holds no %s, so the board would not start from it", path,
                   has_filesystem ? "system" : "filesystem"),
            "Mend it with fsck, or keep to the drive.");
    return chain_require_init(&card->chain, path, migration_settings->allowed);
}

int rollback_prepare(const char *card_name, struct rollback *out, struct notes *notes)
{
    TRY(require_root("roll a migration back"));
    TRY(find_card(card_name, out));
    TRY(read_record(card_name, out));
    TRY(check_card_starts(&out->card, &out->record.card));
    TRY(claim_share(out->card.medium, !migration_settings->dry_run));
    TRY(board_of_record(&out->record, &out->board));
    /* A broken drive is the usual reason to be here. */
    if (system_disk_find(&out->record.drive, &out->drive) < 0 ||
        (out->drive.medium && claim_share(out->drive.medium, !migration_settings->dry_run) < 0)) {
        note_add(notes, NOTE_WARNING, "drive-unreadable", "The drive is left as it is: %s.",
                 error_last()->cause);
        system_disk_release(&out->drive);
    }
    enum side side = record_running_side(&out->record);
    out->runs_from_drive = side == SIDE_DRIVE;
    if (side == SIDE_NEITHER)
        board_take_for_another(&out->board, notes);
    return rollback_check_modules(out);
}

void rollback_describe(const struct rollback *rollback, struct strings *lines)
{
    const struct record *record = &rollback->record;
    FOR_EACH (version, &rollback->versions)
        strings_format(lines, "Copy the modules of kernel %s, which the card now starts, to the card.",
                       *version);
    for (size_t i = 0; i < json_length(record->card_undo); i++) {
        json_object *entry = json_object_array_get_idx(record->card_undo, i);
        const char *path = json_get_string(entry, "path");
        AUTO_FREE char *line = xformat("Restore %s on partition %u of the card.", path ? path : "a file",
                                       (unsigned)json_get_number(entry, "partition"));
        if (!strings_contain(lines, line))
            strings_add(lines, line);
    }
    if (record->firmware_undo)
        strings_add(lines, "Restore the boot order.");
    if (record->drive_may_win && rollback->drive.medium)
        strings_add(lines, "Rename the drive's boot files, since the firmware may prefer the drive.");
    strings_add(lines, "Remove bootshift's first-boot unit and login message from the card.");
}

char *rollback_data_left(const struct rollback *rollback)
{
    if (rollback->record.stage != STAGE_CONFIRMED && !rollback->runs_from_drive)
        return xstrdup(
            "The drive keeps its copy. Anything that was written while running from it stays there.");
    return xformat(
        "Everything written since the board moved to the drive stays on the drive. The card has its own "
        "data, as of the reboot that followed %s.",
        format_instant(rollback->record.snapshot_time).text);
}

/* Returns whether it takes writes. A failing drive often does not, and can still give its modules. */
static bool open_drive(struct system_disk *drive, struct notes *notes)
{
    if (system_disk_make_writable(drive) >= 0)
        return true;
    note_add(notes, NOTE_WARNING, "drive-unreadable", "The drive is left as it is: %s.", error_last()->cause);
    if (system_disk_load(drive, false) < 0)
        system_disk_release(drive);
    return false;
}

static int roll_back(struct rollback *rollback, bool drive_takes_writes, struct notes *notes)
{
    struct record *record = &rollback->record;
    /* Again: mounting for writing has replayed what a power cut left in the journals. */
    TRY(check_card_starts(&rollback->card, &record->card));
    TRY(rollback_copy_modules(rollback));
    if (!drive_takes_writes)
        system_disk_release(&rollback->drive);
    if (!rollback->runs_from_drive && record->stage != STAGE_CONFIRMED)
        system_disk_check_unused(&rollback->drive);
    progress_step("Undoing the boot switch");
    TRY(switch_undo(&rollback->board, record, &rollback->card, &rollback->drive, notes));
    progress_step("Recording the rollback");
    record->stage = STAGE_ROLLED_BACK;
    record->failure[0] = '\0';
    TRY(system_disk_write_record(&rollback->card, record, SIDE_CARD));
    TRY(record_save_state_dir(record));
    TRY(equipment_remove(&rollback->card));
    TRY(system_disk_close(&rollback->card));
    if (rollback->drive.chain.has_system) {
        TRY(equipment_end_trial(&rollback->drive));
        TRY(undo_revert(record->trial_undo, rollback->drive.volumes));
        TRY(system_disk_write_record(&rollback->drive, record, SIDE_DRIVE));
    }
    return system_disk_close(&rollback->drive);
}

int rollback_run(struct rollback *rollback, struct notes *notes)
{
    if (system_disk_make_writable(&rollback->card) < 0)
        return ERROR_FAILED;
    bool drive_takes_writes = open_drive(&rollback->drive, notes);
    return roll_back(rollback, drive_takes_writes, notes) < 0 ? ERROR_FAILED : 0;
}

void rollback_free(struct rollback *rollback)
{
    system_disk_release(&rollback->card);
    system_disk_release(&rollback->drive);
    record_free(&rollback->record);
    strings_free(&rollback->versions);
}
