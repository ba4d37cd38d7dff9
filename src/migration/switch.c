#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/settings.h"
#include "bootshift/disk/claim.h"
#include "bootshift/migration/rollback.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"
#include "bootshift/system/tuning.h"
#include "migration/equipment.h"
#include "migration/switch_state.h"
#include "migration/undo.h"

#include <stdlib.h>

struct retarget switch_destination(const struct board *board, const struct medium *drive,
                                   const struct table *table, bool is_running)
{
    return (struct retarget){.table = table,
                             .bus = board_bus(board, &drive->drive),
                             .drive_name = is_running && drive->drive.name[0] ? drive->drive.name : NULL};
}

int switch_prepare_firmware(const struct board *board, const struct medium *drive, struct volume *boot,
                            struct record *record, struct firmware_change **out)
{
    firmware_change_free(out);
    TRY(firmware_prepare(board, &drive->drive, record->mode, boot, out));
    if (!firmware_change_is_empty(*out)) {
        json_release(&record->firmware_undo);
        record->firmware_undo = firmware_change_undo(*out);
    }
    return 0;
}

int switch_edit_card(struct record *record, const struct edits *edits, const struct system_disk *card,
                     const struct system_disk *drive)
{
    TRY(undo_remember(record->card_undo, edits, card->volumes));
    TRY(record_save(record, card, drive));
    if (!edits->count)
        return 0;
    AUTO(text_free) struct text ids = {0};
    AUTO(edits_free) struct edits mark = {0};
    text_add_string(&ids, "# This card's boot files may name these partitions of a drive.\n");
    FOR_EACH (partition, drive->table)
        text_format(&ids, "%u %s %s\n", partition->number, partition->partuuid, partition->fs.uuid);
    TRY(system_edit(&card->chain, EDIT_WRITE, MOVED_TO_PATH, ids.data, "record", &mark));
    TRY(edits_apply(&mark, card->volumes));
    return edits_apply(edits, card->volumes);
}

static void record_disk(const struct medium *medium, const struct table *table, unsigned root,
                        struct recorded_disk *out)
{
    AUTO_FREE char *path = realpath(medium->path, NULL);
    const struct partition *partition = table_find(table, root);
    COPY_STRING(out->id, table->id);
    COPY_STRING(out->root_uuid, partition ? partition->fs.uuid : "");
    out->root = root;
    COPY_STRING(out->path, path ? path : medium->path);
    COPY_STRING(out->model, medium->drive.model);
    out->bus = medium->drive.bus;
}

static struct fallback fallback_of(const struct boot_switch *self, unsigned root)
{
    return (struct fallback){table_find(self->request.source_table, root),
                             table_find(self->request.target_table, root), false};
}

/* The fallback goes in before any file names the drive. */
static int card_edits(const struct boot_switch *self, const struct boot_chain *chain, struct edits *edits,
                      struct notes *notes)
{
    const struct switch_request *request = &self->request;
    struct retarget to = switch_destination(request->board, request->target, request->target_table,
                                            request->source_is_running);
    if (self->record.trial == TRIAL_TRYBOOT)
        return chain_add_tryboot(chain, &to, edits, notes);
    if (!self->record.card_starts_drive)
        return 0;
    struct fallback fallback = fallback_of(self, chain->root);
    fallback.kernel_may_age = self->record.mode == BOOT_MODE_FULL;
    if (self->record.trial == TRIAL_INITRAMFS)
        chain_add_fallback(chain, &fallback, edits);
    return chain_redirect(chain, &to, edits, notes);
}

/* A one-shot boot is a trial only while the lasting order still leads to the card. */
static enum trial choose_one_shot(const struct boot_switch *self, const struct boot_chain *chain,
                                  struct volume *boot)
{
    const struct board *board = self->request.board;
    bool is_full = self->record.mode == BOOT_MODE_FULL;
    if (!self->request.source_is_running || self->preference == PREFERS_DRIVE ||
        (is_full && firmware_change_is_empty(self->firmware)))
        return TRIAL_NONE;
    unsigned offered = firmware_one_shots(board);
    struct firmware_state state = {0};
    if (offered)
        firmware_read(board, boot, &state);
    if (state.staged_order[0]) /* flashing it resets the board, which forgets the one-shot */
        return TRIAL_NONE;
    if (is_full && offered & ONE_SHOT_ORDER && !firmware_change_reveals_drive(self->firmware))
        return TRIAL_ONE_SHOT_ORDER;
    return offered & ONE_SHOT_TRYBOOT && chain_can_tryboot(chain) ? TRIAL_TRYBOOT : TRIAL_NONE;
}

static void choose_way(struct boot_switch *self, const struct boot_chain *chain, struct volume *boot)
{
    struct record *record = &self->record;
    if (!equipment_has_systemd(chain))
        self->no_trial_because = "the system has no systemd to report a good boot";
    else if ((record->trial = choose_one_shot(self, chain, boot)) != TRIAL_TRYBOOT)
        self->can_fall_back = chain_can_fall_back(chain);
    if (record->trial == TRIAL_NONE && self->can_fall_back)
        record->trial = TRIAL_INITRAMFS;
    if (record->trial == TRIAL_NONE && !self->no_trial_because)
        self->no_trial_because =
            "there is neither a one-shot boot to use nor an initramfs from initramfs-tools";

    bool card_may_win = self->preference == PREFERS_CARD || self->preference == PREFERS_UNKNOWN;
    bool order_is_left = self->preference == PREFERS_BY_ORDER && firmware_change_is_empty(self->firmware) &&
                         firmware_change_by_hand(self->firmware)->count;
    record->drive_may_win = self->preference == PREFERS_DRIVE || self->preference == PREFERS_UNKNOWN;
    /* In full mode the card must still boot alone, so it may name the drive only with the fallback. */
    record->card_starts_drive =
        record->mode == BOOT_MODE_ROOT_ONLY ||
        (card_may_win && record->trial == TRIAL_INITRAMFS && chain_loader_names_root(chain));
    record->needs_hand = !record->card_starts_drive && (card_may_win || order_is_left);
}

int switch_prepare(const struct switch_request *request, const struct boot_chain *chain,
                   struct boot_switch **out, struct notes *notes)
{
    if (!chain->has_system)
        return with_remedy(refuse("%s holds no Linux system to migrate", request->source->path),
                           "'bootshift clone' copies any disk.");
    if (chain->kernel_is_elsewhere)
        return with_remedy(
            refuse("%s boots through another disk, so it cannot be migrated again", request->source->path),
            "Use 'bootshift clone --keep-ids', and put the copy in its place.");
    if (!migration_settings->dry_run)
        TRY(claim_check_sysroot(request->source));
    AUTO(switch_free) struct boot_switch *self = xalloc(sizeof(*self));
    self->request = *request;
    self->preference = firmware_preference(request->board, &request->target->drive);
    struct record *record = &self->record;
    *record =
        (struct record){.mode = request->choice.mode,
                        .may_update_firmware = migration_settings->allowed & GUARD_BIT(GUARD_FIRMWARE_UPDATE),
                        .card_undo = json_object_new_array(),
                        .trial_undo = json_object_new_array()};
    COPY_STRING(record->board, request->board->profile.id);
    current_boot_id(record->boot_id);
    record_disk(request->source, request->source_table, chain->root, &record->card);
    record_disk(request->target, request->target_table, chain->root, &record->drive);

    struct volume *boot = NULL;
    TRY(volumes_get(chain_volumes(chain), chain->boot, &boot));
    TRY(switch_prepare_firmware(request->board, request->target, boot, record, &self->firmware));
    choose_way(self, chain, boot);
    AUTO(edits_free) struct edits edits = {0};
    TRY(card_edits(self, chain, &edits, notes));
    FOR_EACH (edit, &edits)
        if (!strings_contain(&self->card_files, edit->path))
            strings_add(&self->card_files, edit->path);
    *out = self;
    self = NULL;
    return 0;
}

void switch_free(struct boot_switch **boot_switch)
{
    if (!*boot_switch)
        return;
    record_free(&(*boot_switch)->record);
    firmware_change_free(&(*boot_switch)->firmware);
    strings_free(&(*boot_switch)->card_files);
    free(*boot_switch);
    *boot_switch = NULL;
}

static int undo_earlier(struct boot_switch *self, struct notes *notes)
{
    const struct switch_request *request = &self->request;
    AUTO(system_disk_release)
    struct system_disk card = {.medium = request->source, .table = request->source_table};
    AUTO(record_free) struct record earlier = {0};
    TRY(system_disk_load(&card, false));
    if (system_disk_read_record(&card, &earlier) <= 0 || !record_is_in_force(&earlier) ||
        !table_is(card.table, &earlier.card))
        return 0;
    progress_step("Undoing the card's earlier switch");
    struct system_disk no_drive = {0};
    earlier.drive_may_win = false;
    TRY(system_disk_load(&card, true));
    TRY(switch_undo(request->board, &earlier, &card, &no_drive, notes));
    earlier.stage = STAGE_ROLLED_BACK;
    TRY(record_save(&earlier, &card, &no_drive));
    /* The order that was just restored is the one to change, and to come back to. */
    TRY(switch_prepare_firmware(request->board, request->target, system_disk_boot(&card), &self->record,
                                &self->firmware));
    return system_disk_close(&card);
}

int switch_begin(struct boot_switch *boot_switch, struct notes *notes)
{
    return undo_earlier(boot_switch, notes) < 0 ? ERROR_FAILED : 0;
}

static int equip(struct boot_switch *self, struct system_disk *drive)
{
    struct record *record = &self->record;
    AUTO(edits_free) struct edits edits = {0};
    TRY(system_disk_reload(drive));
    record_disk(drive->medium, drive->table, drive->chain.root, &record->drive);
    struct fallback fallback = fallback_of(self, drive->chain.root);
    if (self->can_fall_back && (record->mode == BOOT_MODE_FULL || record->drive_may_win))
        chain_add_fallback(&drive->chain, &fallback, &edits);
    if (record->trial == TRIAL_ONE_SHOT_ORDER)
        TRY(chain_limit_wait(&drive->chain, &edits));
    TRY(undo_remember(record->trial_undo, &edits, drive->volumes));
    TRY(edits_apply(&edits, drive->volumes));
    TRY(equipment_install(drive, self->request.source_is_running));
    TRY(record->trial == TRIAL_NONE ? equipment_end_trial(drive) : equipment_start_trial(drive));
    return system_disk_write_record(drive, record, SIDE_DRIVE);
}

int switch_equip(struct boot_switch *boot_switch, struct volumes *copy, int64_t snapshot_epoch_seconds)
{
    const struct switch_request *request = &boot_switch->request;
    struct system_disk drive = {.medium = request->target, .table = request->target_table, .volumes = copy};
    boot_switch->record.snapshot_time = snapshot_epoch_seconds;
    int status = equip(boot_switch, &drive);
    chain_free(&drive.chain);
    return status < 0 ? ERROR_FAILED : 0;
}

static int throw_switch(struct boot_switch *self, struct system_disk *card, struct system_disk *drive,
                        struct notes *notes)
{
    const struct switch_request *request = &self->request;
    struct record *record = &self->record;
    AUTO(edits_free) struct edits edits = {0};
    AUTO(edits_free) struct edits hiding = {0};
    TRY(card_edits(self, &card->chain, &edits, notes));
    TRY(equipment_install(card, request->source_is_running));
    TRY(switch_edit_card(record, &edits, card, drive));
    /* Or the firmware would start the drive's copy of the kernel, which no upgrade reaches. */
    if (record->mode == BOOT_MODE_ROOT_ONLY && self->preference == PREFERS_DRIVE)
        TRY(chain_hide(&drive->chain, &hiding));
    TRY(edits_apply(&hiding, drive->volumes));
    if (record->trial >= TRIAL_TRYBOOT)
        TRY(firmware_arm(request->board, record->trial == TRIAL_TRYBOOT ? ONE_SHOT_TRYBOOT : ONE_SHOT_ORDER,
                         &request->target->drive));
    else
        TRY(firmware_apply(self->firmware, system_disk_boot(card)));
    record->stage = STAGE_SWITCHED;
    return record_save(record, card, drive);
}

/* Keeps the first error. Whatever this leaves undone, the record on the card still covers. */
static void take_back(struct boot_switch *self, struct system_disk *card, struct system_disk *drive,
                      struct notes *notes)
{
    struct error cause = *error_last();
    self->record.stage = STAGE_FAILED;
    COPY_STRING(self->record.failure, "interrupted");
    if (switch_undo(self->request.board, &self->record, card, drive, notes) < 0 ||
        system_disk_write_record(card, &self->record, SIDE_CARD) < 0 ||
        record_save_state_dir(&self->record) < 0)
        note_set_remedy(note_add(notes, NOTE_WARNING, "switch-interrupted",
                                 "The switch could not be taken back: %s.", error_last()->cause),
                        "Run 'sudo bootshift rollback' before you reboot.");
    *error_last() = cause;
}

int switch_commit(struct boot_switch *boot_switch, struct notes *notes)
{
    const struct switch_request *request = &boot_switch->request;
    AUTO(system_disk_release)
    struct system_disk card = {.medium = request->source, .table = request->source_table};
    AUTO(system_disk_release)
    struct system_disk drive = {.medium = request->target, .table = request->target_table};
    if (system_disk_load(&card, true) < 0 || system_disk_load(&drive, true) < 0)
        return ERROR_FAILED;
    drive.is_unused_copy = true;
    if (throw_switch(boot_switch, &card, &drive, notes) < 0) {
        take_back(boot_switch, &card, &drive, notes);
        return ERROR_FAILED;
    }
    return system_disk_close(&card) < 0 || system_disk_close(&drive) < 0 ? ERROR_FAILED : 0;
}
