#include "bootshift/migration/rollback.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/damage.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/start.h"
#include "bootshift/sync/file_sync.h"
#include "migration/effects/modules.h"
#include "migration/objection.h"
#include "migration/sync_plan.h"

#include <stdlib.h>

void rollback_release(struct rollback *rollback)
{
    catch_up_release(&rollback->catch_up);
    pair_free(&rollback->pair);
}

static int refuse_without_record(const char *card_name)
{
    AUTO(system_disk_release) struct system_disk card = {0};
    if (!card_name)
        return with_remedy(
            refuse("this system has no migration on record"),
            reword(
                "To go back to an old card or disk, or to mend one on this computer, name it with --from."));
    TRY(system_disk_open(card_name, &card));
    TRY(system_disk_load(&card, false));
    if (system_disk_can_start(&card))
        return refuse("%s has no migration on record, so there is nothing to undo", card.medium->path);
    TRY(damage_refuse(card.medium));
    return with_remedy(
        refuse("%s holds no system that can be read, and so no record of a migration", card.medium->path),
        "If it is the disk that was moved from, mend its root with fsck first.");
}

/* The card's own record is the one to undo, even where the running drive knows only an earlier one. */
static int open_pair(struct rollback *rollback, const char *card_name)
{
    struct pair *pair = rollback->pair;
    if (!TRY(pair_open(pair, card_name)))
        return refuse_without_record(card_name);
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    if (card_name && pair->facts.world.anchor == SIDE_DRIVE)
        return with_remedy(refuse(reword("%s is the migration's drive, not its card"), card_name),
                           reword("Name the card with --from."));
    if (!card->medium)
        return with_remedy(refuse(reword("the card, with the disk ID %s, is not attached"),
                                  pair->facts.record.disks[SIDE_CARD].id),
                           "Put it in, and try again.");
    if (pair->facts.world.anchor == SIDE_CARD || !merge(&pair->facts.world).is_superseded)
        return 0;
    AUTO_FREE char *path = xstrdup(card->medium->path);
    struct pair *next = pair_new(pair->request.settings, pair->request.notes);
    next->facts.runs_here = pair->facts.runs_here;
    pair_free(&rollback->pair);
    rollback->pair = next;
    return open_pair(rollback, path);
}

/* The drive's root may be the only one that still works. */
static int check_card_starts(struct pair *pair, bool with_data)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    const struct state *state = &pair->facts.record.state;
    const struct partition *root = table_find(card->table, card->root);
    if (!card->volumes)
        return with_remedy(refuse(reword("the card, %s, cannot be read: %s"), card->medium->path,
                                  pair->outcome.failure.cause),
                           reword("Mend it with fsck, or keep to the drive."));
    if (card->appliance_partition)
        return 0;
    if (!card->chain.has_system) {
        TRY(damage_refuse(card->medium));
        return with_remedy(
            refuse(reword("the root of the card, %s, holds no %s, so the board would not start from it"),
                   card->medium->path, root && *root->fs.type ? "system" : "filesystem"),
            reword("Mend it with fsck, or keep to the drive."));
    }
    if (with_data)
        return 0;
    /* Half of its files may be missing until then. This is asked again afterwards. */
    if (catch_up_can_mend_card(pair))
        return 0;
    TRY(require_admitted(pair, admit_rollback(state)));
    TRY(chain_require_init(&card->chain, card->medium->path, pair->request.settings->allowed));
    return modules_require(pair);
}

static int check_catch_up_possible(struct pair *pair)
{
    AUTO(file_sync_free) struct file_sync file_sync = {0};
    TRY(sync_plan(pair, SIDE_CARD, &file_sync));
    return file_sync_check_possible(&file_sync,
                                    "or roll back without --with-data, and copy what you need by hand");
}

int rollback_prepare(struct rollback *rollback, const char *card_name)
{
    TRY(open_pair(rollback, card_name));
    struct pair *pair = rollback->pair;
    bool will_edit = !pair->request.settings->dry_run;
    rollback->runs_from_drive = pair->facts.world.running == SIDE_DRIVE;
    TRY(check_card_starts(pair, rollback->with_data));
    TRY(claim_share(pair->facts.disks[SIDE_CARD].medium, will_edit));
    if (!pair->facts.runs_here && !pair->facts.board.is_this_machine && !pair->request.settings->board &&
        pair->facts.record.firmware_undo)
        note_add(pair->request.notes, NOTE_INFO, "another-board",
                 reword("This machine is not taken for the card's board, so its firmware is left alone."));
    if (!rollback->with_data)
        return 0;
    TRY(require_admitted(pair, admit_rollback_with_data(&pair->facts.record.state)));
    rollback->catch_up = (struct catch_up){
        .pair = pair, .target = SIDE_CARD, .is_last = !rollback->runs_from_drive || !running_under_systemd()};
    TRY(catch_up_check(&rollback->catch_up));
    TRY(check_catch_up_possible(pair));
    uint64_t bytes;
    return catch_up_measure(&rollback->catch_up, &bytes);
}

void rollback_describe(const struct rollback *rollback, struct strings *lines)
{
    struct decision decision = decide(&rollback->pair->facts.world, EVENT_ROLL_BACK);
    if (rollback->with_data)
        strings_format(
            lines, reword("Make the card's files the same as the drive's, now%s."),
            rollback->catch_up.is_last ? "" : " and once more at shutdown. Only then is the boot switched");
    if (rollback->with_data && record_encrypts(&rollback->pair->facts.record))
        strings_add(
            lines, reword("The card is NOT ENCRYPTED, so all of the drive's data can then be read from it."));
    pair_describe(rollback->pair, &decision, lines);
    if (decision.next != SIDE_DRIVE)
        strings_add(lines, reword("The next boot starts the card."));
}

char *rollback_data_left(const struct rollback *rollback)
{
    const struct record *record = &rollback->pair->facts.record;
    if (rollback->with_data)
        return xformat(reword("The card gets the drive's data%s.%s"),
                       rollback->pair->request.settings->allowed & GUARD_BIT(GUARD_NEWER_TARGET)
                           ? ", and loses what only it holds"
                           : "",
                       rollback->runs_from_drive && rollback->catch_up.is_last
                           ? reword(" What is written after that stays on the drive.")
                           : "");
    if (record->state.goal == GOAL_ROLLED_BACK && !record->state.behind)
        return xformat(
            reword("The board has been rolled back already. The card's data is that of %s or later."),
            format_instant(record->disks[SIDE_CARD].instant).text);
    if (record->state.strategy.is_appliance || (!record->state.proven && !rollback->runs_from_drive))
        return xstrdup(
            reword("The drive keeps its copy. Anything that was written while running from it stays there."));
    return xformat(
        reword(
            "Everything written since the board moved to the drive stays on the drive. The card has its own "
            "data, of %s%s. To take yours along, %s 'sudo bootshift rollback --with-data' instead."),
        format_instant(record->parted).text,
        record->card_restarted ? reword(", and what was written while it ran in the drive's place") : "",
        rollback->runs_from_drive ? "run" : reword("start the board from the drive, and run"));
}

static void note_drive_left(const struct pair *pair)
{
    const struct world *world = &pair->facts.world;
    bool is_hidden_for_now = world->effects[EFFECT_HIDDEN_FOR_NOW] == PRESENCE_PRESENT ||
                             world->effects[EFFECT_HIDDEN_FOR_NOW] == PRESENCE_MOOT;
    if (pair->facts.disks[SIDE_DRIVE].medium && world->disks[SIDE_DRIVE].is_failing &&
        !world->disks[SIDE_DRIVE].is_locked)
        note_add(pair->request.notes, NOTE_WARNING, "drive-unreadable",
                 reword("The drive is left as it is: %s."), pair->outcome.failure.cause);
    if (world->precedence != CARD_FIRST && !is_hidden_for_now)
        note_set_remedy(note_add(pair->request.notes, NOTE_WARNING, "drive-may-win",
                                 reword("The board may start the drive whenever that is attached.")),
                        reword("Start the board without the drive, or run this again with it attached."));
}

/* So that `report` on the card still has the drive's figures. They are not worth failing for. */
static void keep_after_run(struct pair *pair)
{
    const char *path = DEFAULT_STATE_DIR "/" COMPARISON_AFTER_FILE;
    const struct boot_chain *drive = &pair->facts.disks[SIDE_DRIVE].chain;
    AUTO(text_free) struct text run = {0};
    if (drive->has_system && system_read(drive, path, (size_t)MIB, &run) > 0 &&
        system_disk_change(&pair->facts.disks[SIDE_CARD], EDIT_WRITE, path, text_string(&run)) < 0)
        progress_detail("%s", error_last()->cause);
}

int rollback_run(struct rollback *rollback)
{
    struct pair *pair = rollback->pair;
    bool card_awaited_replay = pair->facts.disks[SIDE_CARD].hides_journal;
    /* Mounting for writing replays what a power cut left in the journals, so the checks are made again. */
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        pair_make_writable(pair, side);
    if (!pair->facts.disks[SIDE_CARD].is_writable)
        return pair_fail(pair, reword("the card cannot be written"));
    pair_observe(pair);
    TRY(catch_up_mend_card(pair));
    TRY(check_card_starts(pair, rollback->with_data));
    if (rollback->with_data) {
        if (card_awaited_replay)
            TRY(catch_up_check(&rollback->catch_up));
        pair_run(pair, EVENT_BRING_DATA);
        TRY(catch_up_run(&rollback->catch_up));
    } else {
        progress_step("Undoing the boot switch");
        pair_run(pair, EVENT_ROLL_BACK);
        TRY(pair_require_done(pair));
        TRY(follow_stop(pair->facts.disks[SIDE_CARD].medium));
        keep_after_run(pair);
    }
    if (!pair->facts.record.state.behind)
        note_drive_left(pair);
    AUTO(record_free) struct record outcome = {0};
    record_copy(&pair->facts.record, &outcome);
    TRY(start_hand_over(pair));
    record_copy(&outcome, &pair->facts.record);
    progress_step("Recording the rollback");
    TRY(system_disk_close(&pair->facts.boot_disk));
    TRY(system_disk_close(&pair->facts.disks[SIDE_CARD]));
    /* A broken drive is the usual reason to be here. */
    if (system_disk_close(&pair->facts.disks[SIDE_DRIVE]) < 0)
        note_add(pair->request.notes, NOTE_WARNING, "drive-unreadable",
                 reword("The drive may not know of the rollback: %s."), error_last()->cause);
    return 0;
}
