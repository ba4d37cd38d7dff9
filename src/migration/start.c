/* Choosing how a board gets to its drive, and setting out. */
#include "bootshift/migration/start.h"

#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"
#include "migration/effects/program.h"
#include "migration/effects/units.h"
#include "migration/recheck.h"
#include "migration/services.h"
#include "migration/trial/kinds.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#define RECORD_ROOM (256 * KIB)

static struct strategy_facts gather_facts(struct pair *pair, const struct succession *succession,
                                          enum boot_mode mode)
{
    const struct record *record = &pair->facts.record;
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    struct strategy_facts facts = {
        .preference = firmware_preference(&pair->facts.board, &pair->facts.disks[SIDE_DRIVE].medium->drive),
        .root_only = mode == BOOT_MODE_ROOT_ONLY,
        .runs_from_card = pair->facts.world.running == SIDE_CARD,
        .has_systemd = card->chain.has_system && system_has_systemd(&card->chain),
        .is_appliance = card->appliance_partition,
        .card_is_a_drive = record->card_is_a_drive,
        .has_boot_disk = record->boot_disk.id[0],
        .board_is_generic = pair->facts.board.is_generic,
        .changes_order = !firmware_change_is_empty(pair->plan.firmware),
        .order_reveals_drive = firmware_change_reveals_drive(pair->plan.firmware),
        .order_needs_owner = firmware_change_by_hand(pair->plan.firmware)->count,
        .inherits_order = record->firmware_undo,
        .retires_order =
            succession->retires && succession->earlier.firmware_undo && pair->facts.board.is_this_machine,
        .loader = loader_facts_of(&pair_loader(pair)->chain)};
    /* Only the initramfs can end the wait for a passphrase. */
    if (*record->disks[SIDE_DRIVE].root_luks_uuid)
        facts.loader.can_tryboot = facts.loader.can_switch_early = false;
    unsigned offered =
        facts.has_systemd && one_shot_would_serve(&facts) ? firmware_one_shots(&pair->facts.board) : 0;
    facts.offers_tryboot = offered & ONE_SHOT_TRYBOOT;
    facts.offers_one_shot_order = offered & ONE_SHOT_ORDER;
    facts.has_staged_update = offered && firmware_has_staged_update(pair);
    return facts;
}

/* Working the card's edits out now brings their refusals before the first write. */
static int foresee_card_edits(struct pair *pair)
{
    const struct boot_strategy *strategy = &pair->facts.record.state.strategy;
    const struct trial_kind *kind = trial_kind(strategy->trial);
    const struct boot_chain *loader = &pair_loader(pair)->chain;
    struct retarget to = pair_destination(pair, pair_loader(pair), SIDE_DRIVE);
    AUTO(edits_free) struct edits edits = {0};
    if (kind->arming_edits) {
        TRY(kind->arming_edits(pair, &edits));
    } else if (kind->card_edits) {
        TRY(kind->card_edits(pair, &edits));
    } else if (strategy->card_starts_drive) {
        if (strategy->trial != TRIAL_NONE)
            fallback_edits(pair, loader, true, &edits);
        TRY(chain_redirect(loader, &to, &edits, pair->request.notes));
    }
    FOR_EACH (edit, &edits)
        if (!strings_contain(&pair->plan.card_files, edit->path))
            strings_add(&pair->plan.card_files, edit->path);
    return 0;
}

static int check_room(const struct system_disk *card, const char *path, uint64_t needed)
{
    uint64_t available;
    TRY(room_available(&card->chain, path, &available));
    if (available >= needed)
        return 0;
    return with_remedy(
        refuse("the root of %s is full, and the migration's own files have to go there", card->medium->path),
        "Delete %s from it, in a few dozen files if it has run out of inodes.",
        format_size(needed - available).text);
}

static int check_card_takes_writes(const struct pair *pair, const struct system_disk *card)
{
    int is_protected = 0;
    if (!pair->request.settings->dry_run)
        TRY(claim_check_sysroot(card->medium));
    if (!card->medium->is_image && ioctl(card->medium->fd, BLKROGET, &is_protected) == 0 && is_protected)
        return with_remedy(
            refuse("%s is read-only, and the boot switch has to be written to it", card->medium->path),
            "Slide its lock back, or copy it with 'bootshift clone'.");
    if (!card->chain.has_system)
        return 0;
    TRY(check_room(card, RECORD_PATH, RECORD_ROOM));
    return check_room(card, helper_directory(&card->chain),
                      RECORD_ROOM + (pair->facts.runs_here ? program_size(card) : 0));
}

static int open_boot_disk(struct pair *pair, const struct recorded_disk *boot_disk)
{
    pair->facts.record.boot_disk = *boot_disk;
    if (!boot_disk->id[0])
        return 0;
    if (!TRY(system_disk_find(boot_disk, &pair->facts.boot_disk)))
        return with_remedy(
            refuse(reword_boot("the card that starts this system, with the disk ID %s, is not attached"),
                   boot_disk->id),
            "Put it in, and try again.");
    TRY(system_disk_load(&pair->facts.boot_disk, false));
    return check_card_takes_writes(pair, &pair->facts.boot_disk);
}

static int make_record(struct pair *pair, const struct succession *succession)
{
    struct record *record = &pair->facts.record;
    enum bus bus = pair->facts.disks[SIDE_CARD].medium->drive.bus;
    pair->facts.is_new = true;
    do
        TRY(random_fill(&record->state.id, sizeof(record->state.id)));
    while (!record->state.id);
    AUTO(record_free) struct record on_card = {0};
    record->state.replaces =
        system_disk_read_record(&pair->facts.disks[SIDE_CARD], &on_card) > 0 ? on_card.state.id : 0;
    record->may_update_firmware = pair->request.settings->allowed & GUARD_BIT(GUARD_FIRMWARE_UPDATE);
    record->card_is_a_drive = succession->side == SIDE_DRIVE ||
                              (succession->side && succession->earlier.card_is_a_drive) ||
                              (pair->facts.world.running == SIDE_CARD && bus >= BUS_USB);
    record->card_undo = record->card_undo ? record->card_undo : json_object_new_array();
    record->trial_undo = record->trial_undo ? record->trial_undo : json_object_new_array();
    COPY_STRING(record->board, pair->facts.board.profile.id);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        system_disk_describe(&pair->facts.disks[side], &record->disks[side]);
    if (pair->facts.world.running == SIDE_CARD && !record->services.count)
        services_record_running(record, pair->request.notes);
    return open_boot_disk(pair, &succession->boot_disk);
}

int start_arrange(struct pair *pair, const struct succession *succession, enum boot_mode mode,
                  bool catches_up)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    const struct drive *drive = &pair->facts.disks[SIDE_DRIVE].medium->drive;
    if (card->chain.kernel_is_elsewhere && !succession->boot_disk.id[0])
        return with_remedy(
            refuse("%s boots through another disk, of which bootshift has no record", card->medium->path),
            "Use 'bootshift clone --keep-ids', and put the copy in its place.");
    if (!card->appliance_partition)
        TRY(units_check_places(&card->chain));
    TRY(check_card_takes_writes(pair, card));
    TRY(make_record(pair, succession));
    record_name_disks(&pair->facts.record);
    pair->facts.board.boot_bus = card->medium->drive.bus;
    TRY(firmware_prepare(&pair->facts.board, drive,
                         pair->facts.record.boot_disk.id[0] ? BOOT_MODE_ROOT_ONLY : mode,
                         system_disk_boot(card), &pair->plan.firmware));
    const struct strategy_facts facts = gather_facts(pair, succession, mode);
    const struct boot_strategy strategy = choose_strategy(&facts);
    state_begin(&pair->facts.record.state, &strategy, catches_up, pair->facts.world.running);
    if (strategy.trial == TRIAL_NONE)
        pair->plan.no_trial_because = strategy.is_appliance
                                          ? "this is an appliance, which gets no catch-up or benchmark either"
                                      : facts.has_systemd ? "the firmware cannot try a disk just once, and "
                                                            "there is no initramfs that bootshift can add to"
                                                          : "the system has no systemd to report a good boot";
    return foresee_card_edits(pair);
}

int start_run(struct pair *pair)
{
    pair->facts.world.anchor = SIDE_CARD;
    pair->outcome.has_failure = false;
    pair_observe(pair);
    pair_run(pair, EVENT_START);
    return pair_require_done(pair) < 0 ? start_give_up(pair) : 0;
}

int start_give_up(struct pair *pair)
{
    struct error cause = *error_last();
    pair->facts.world.firmware_failed = pair->facts.world.disks[SIDE_CARD].is_failing = false;
    pair_observe(pair);
    pair_run(pair, EVENT_GIVE_UP);
    if (pair_require_done(pair) < 0)
        note_set_remedy(note_add(pair->request.notes, NOTE_WARNING, "switch-interrupted",
                                 "The switch could not be taken back."),
                        "Run 'sudo bootshift rollback' before you reboot.");
    *error_last() = cause;
    return ERROR_FAILED;
}

bool start_takes_reboot(const struct pair *pair)
{
    return pair->facts.runs_here && !pair->facts.record.state.strategy.needs_manual_step;
}
