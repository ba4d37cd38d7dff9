/* What the first-boot unit does at each start of a migrated drive or card. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/migration/rollback.h"
#include "bootshift/migration/verify.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"
#include "migration/equipment.h"
#include "migration/switch_state.h"
#include "migration/undo.h"

#include <time.h>

/* The initramfs leaves these. */
#define WATCH_PATH RUNTIME_DIR "/watch"
#define FALLBACK_REASON_PATH RUNTIME_DIR "/fallback"

#define GOOD_NEWS_SECONDS (7 * 24 * 3600)

struct boot {
    struct board board;
    struct record *record;
    struct system_disk card, drive; /* closed if not attached */
    bool other_is_unusable;         /* it is attached, and cannot be written */
    struct notes *notes;
};

static void boot_free(struct boot *boot)
{
    system_disk_release(&boot->card);
    system_disk_release(&boot->drive);
}

static int open_own(const struct running_system *system, struct system_disk *disk)
{
    AUTO_FREE char *path = sys_device(system->root.from.disk);
    return system_disk_open(path, disk);
}

/* The other disk may be gone or broken, which must not stop this one's business. */
static void open_other(struct boot *boot, const struct recorded_disk *recorded, struct system_disk *disk)
{
    if (system_disk_find(recorded, disk) >= 0 && system_disk_make_writable(disk) >= 0)
        return;
    boot->other_is_unusable = true;
    note_add(boot->notes, NOTE_WARNING, "other-disk-unreadable", "The other disk is left as it is: %s.",
             error_last()->cause);
    system_disk_release(disk);
}

static int end_trial(const struct boot *boot)
{
    AUTO_FREE char *watch = sys_path(WATCH_PATH);
    if (sys_exists(WATCH_PATH))
        TRY(file_poke(watch, "off\n"));
    return equipment_end_trial(&boot->drive);
}

/* A one-shot trial has left the lasting switch for now. */
static int make_permanent(struct boot *boot)
{
    struct record *record = boot->record;
    const struct medium *drive = boot->drive.medium;
    AUTO(firmware_change_free) struct firmware_change *change = NULL;
    AUTO(edits_free) struct edits edits = {0};
    if (boot->other_is_unusable || (record->card_starts_drive && !boot->card.medium))
        return fail("the card cannot be written, and the board would go on starting its old system");
    if (record->may_update_firmware)
        boot->board.allowed |= GUARD_BIT(GUARD_FIRMWARE_UPDATE);
    if (record->card_starts_drive) {
        TRY(undo_revert_redirection(record->card_undo, boot->card.volumes)); /* of an earlier attempt */
        TRY(system_disk_reload(&boot->card));
        struct retarget to = switch_destination(&boot->board, drive, boot->drive.table, true);
        TRY(chain_redirect(&boot->card.chain, &to, &edits, boot->notes));
    } else if (boot->card.medium) {
        TRY(undo_revert(record->card_undo, boot->card.volumes));
        json_release(&record->card_undo);
        record->card_undo = json_object_new_array();
    }
    struct volume *staging = system_disk_boot(boot->card.medium ? &boot->card : &boot->drive);
    TRY(switch_prepare_firmware(&boot->board, drive, staging, record, &change));
    TRY(switch_edit_card(record, &edits, &boot->card, &boot->drive));
    TRY(firmware_apply(change, staging));
    /* Last: until now it was a root-only card's one way to the drive. No ordinary boot reads it. */
    if (record->card_starts_drive && undo_revert_tryboot(record->card_undo, boot->card.volumes) < 0)
        note_add(boot->notes, NOTE_WARNING, "tryboot-left", "The trial's files stay on the card: %s.",
                 error_last()->cause);
    return 0;
}

/*
 * Nobody watches the unit, so the next login has to tell of it. The card must know too, or it would take its
 * next boot for a failed trial. Keeps the first error.
 */
static int report_stuck(struct boot *boot)
{
    struct error cause = *error_last();
    COPY_STRING(boot->record->failure, FAILURE_NOT_PERMANENT);
    int on_drive = system_disk_write_record(&boot->drive, boot->record, SIDE_DRIVE);
    if (system_disk_write_record(&boot->card, boot->record, SIDE_CARD) < 0 || on_drive < 0)
        note_add(boot->notes, NOTE_WARNING, "bad-record", "The record was not updated: %s.",
                 error_last()->cause);
    *error_last() = cause;
    return ERROR_FAILED;
}

static int confirm_switch(struct boot *boot)
{
    struct record *record = boot->record;
    TRY(end_trial(boot));
    TRY(undo_revert(record->trial_undo, boot->drive.volumes));
    record->failure[0] = '\0';
    if (record->trial >= TRIAL_TRYBOOT && make_permanent(boot) < 0)
        return report_stuck(boot);
    /* In full mode the fallback stays on the card, which must still boot alone. */
    if (record->mode == BOOT_MODE_ROOT_ONLY && boot->card.medium)
        TRY(undo_revert_fallback(record->card_undo, boot->card.volumes));
    record->stage = STAGE_CONFIRMED;
    record->card_is_unaware = !boot->card.chain.has_system;
    return record_save(record, &boot->card, &boot->drive);
}

/* Returns whether that disk has a record of the same migration. */
static bool read_counterpart(const struct system_disk *disk, const struct record *own, struct record *out)
{
    return system_disk_read_record(disk, out) > 0 && streq(out->drive.id, own->drive.id) &&
           streq(out->drive.root_uuid, own->drive.root_uuid);
}

/* Or the card would take its next boot for a failed trial, and undo the switch. */
static int tell_returned_card(struct boot *boot)
{
    struct record *record = boot->record;
    AUTO(record_free) struct record on_card = {0};
    open_other(boot, &record->card, &boot->card);
    if (!boot->card.chain.has_system)
        return 0;
    record->card_is_unaware = false;
    if (read_counterpart(&boot->card, record, &on_card) && on_card.stage == STAGE_SWITCHED)
        TRY(system_disk_write_record(&boot->card, record, SIDE_CARD));
    TRY(system_disk_close(&boot->card));
    return system_disk_write_record(&boot->drive, record, SIDE_DRIVE);
}

/* Good news is told for a week. The advice to take the card out stands for as long as the card is in. */
static int retire_message(const struct boot *boot)
{
    const struct record *record = boot->record;
    AUTO(edits_free) struct edits edits = {0};
    AUTO(system_disk_release) struct system_disk card = {0};
    bool advises = record->mode == BOOT_MODE_FULL && record->card_starts_drive;
    if (advises ? system_disk_find(&record->card, &card) == 0
                : time(NULL) > record->snapshot_time + GOOD_NEWS_SECONDS)
        TRY(system_edit(&boot->drive.chain, EDIT_REMOVE, MESSAGE_PATH, NULL, "message", &edits));
    return edits_apply(&edits, boot->drive.volumes);
}

static int started_on_drive(struct boot *boot)
{
    struct record *record = boot->record;
    TRY(system_disk_make_writable(&boot->drive));
    if (!record_is_in_force(record))
        return end_trial(boot);
    if (record->card_is_unaware)
        TRY(tell_returned_card(boot));
    if (record->stage == STAGE_CONFIRMED)
        return retire_message(boot);

    open_other(boot, &record->card, &boot->card);
    AUTO(record_free) struct record on_card = {0};
    if (system_disk_read_record(&boot->card, &on_card) > 0 && table_is(boot->drive.table, &on_card.drive) &&
        !record_is_in_force(&on_card)) {
        /* The card has lived on while this drive was away. A trial's deadline takes the board back to it. */
        record_warn(&on_card, SIDE_DRIVE, NOTE_FAULT, boot->notes);
        return system_disk_write_record(&boot->drive, &on_card, SIDE_DRIVE);
    }
    return notes_first(boot->notes, NOTE_FAULT) ? 0 : confirm_switch(boot);
}

/* The drive has had its good boot, and so has the newer data. Nothing is undone. */
static int mark_card_stale(const struct boot *boot, bool switch_is_stuck)
{
    boot->record->stage = STAGE_CONFIRMED;
    if (switch_is_stuck)
        COPY_STRING(boot->record->failure, FAILURE_NOT_PERMANENT);
    return system_disk_write_record(&boot->card, boot->record, SIDE_CARD);
}

/* The trial was taken for failed while the drive was away, which may have had its good boot all the same. */
static int reconsider_failure(struct boot *boot)
{
    AUTO(record_free) struct record on_drive = {0};
    if (system_disk_find(&boot->record->drive, &boot->drive) <= 0 ||
        !read_counterpart(&boot->drive, boot->record, &on_drive) || on_drive.stage != STAGE_CONFIRMED)
        return 0;
    TRY(system_disk_make_writable(&boot->card));
    return mark_card_stale(boot, false);
}

static int started_on_card(struct boot *boot)
{
    struct record *record = boot->record;
    if (record->stage == STAGE_FAILED)
        return reconsider_failure(boot);
    AUTO_FREE char *reason = sys_read(FALLBACK_REASON_PATH);
    char boot_id[40];
    current_boot_id(boot_id);
    bool has_rebooted = !streq(boot_id, record->boot_id);
    bool drive_was_due = reason || !record->needs_hand || record->stage != STAGE_SWITCHED;
    if (!record_is_in_force(record) || !has_rebooted || !drive_was_due)
        return 0;
    TRY(system_disk_make_writable(&boot->card));
    if (streq(record->failure, FAILURE_NOT_PERMANENT))
        return mark_card_stale(boot, true);
    COPY_STRING(record->failure, reason                            ? reason
                                 : record->stage == STAGE_PREPARED ? "interrupted"
                                                                   : "not-started");
    if (record->stage == STAGE_CONFIRMED)
        return mark_card_stale(boot, false);

    open_other(boot, &record->drive, &boot->drive);
    /* The card may have been out, or have taken no writes, during the drive's good boot. */
    AUTO(record_free) struct record on_drive = {0};
    if (system_disk_read_record(&boot->drive, &on_drive) > 0 &&
        (on_drive.stage == STAGE_CONFIRMED || record_is_stuck(&on_drive)))
        return mark_card_stale(boot, record_is_stuck(&on_drive));
    system_disk_check_unused(&boot->drive);
    TRY(switch_undo(&boot->board, record, &boot->card, &boot->drive, boot->notes));
    record->stage = STAGE_FAILED;
    TRY(system_disk_write_record(&boot->card, record, SIDE_CARD));
    TRY(record_save_state_dir(record));
    return system_disk_write_record(&boot->drive, record, SIDE_DRIVE);
}

static int settle(struct running_system *system, struct notes *notes)
{
    AUTO(boot_free) struct boot boot = {.record = &system->record, .notes = notes};
    TRY(board_of_record(boot.record, &boot.board));
    TRY(open_own(system, system->side == SIDE_CARD ? &boot.card : &boot.drive));
    TRY(system->side == SIDE_CARD ? started_on_card(&boot) : started_on_drive(&boot));
    TRY(system_disk_close(&boot.card));
    return system_disk_close(&boot.drive);
}

int first_boot(struct running_system *system, struct notes *notes)
{
    if (system->side == SIDE_NEITHER || migration_settings->dry_run)
        return 0;
    TRY(require_root("settle a migration"));
    if (settle(system, notes) < 0)
        return ERROR_FAILED;
    struct board board;
    TRY(board_of_record(&system->record, &board));
    AUTO_FREE char *directory = sys_path(DEFAULT_STATE_DIR);
    if (system->side == SIDE_DRIVE && system->record.stage == STAGE_CONFIRMED &&
        comparison_after_boot(&board, migration_settings->state_dir, directory, notes) < 0)
        note_add(notes, NOTE_WARNING, "no-benchmark", "The new root was not measured: %s.",
                 error_last()->cause);
    return 0;
}
