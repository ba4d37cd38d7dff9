#include "bootshift/migration/catch_up.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/key_slots.h"
#include "bootshift/disk/keys.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/shutdown.h"
#include "bootshift/migration/stranded.h"
#include "bootshift/sync/file_sync.h"
#include "bootshift/sync/set_aside.h"
#include "bootshift/system/unlock.h"
#include "migration/objection.h"
#include "migration/pair_mapping.h"
#include "migration/recheck.h"
#include "migration/sync_plan.h"

#define ATTEMPT_LIMIT 3
#define GIVE_THE_KEY "Run 'sudo bootshift catch-up' on a terminal, or with --key-file FILE."

void catch_up_release(struct catch_up *catch_up)
{
    strings_free(&catch_up->changed_on_target);
}

int catch_up_choose_target(const struct pair *pair, enum side *target)
{
    *target = catch_up_target(&pair->facts.record.state);
    return require_admitted(pair, admit_catch_up(&pair->facts.record.state, pair->facts.record.is_adoption));
}

/* Two partitions that are both locked are copied by their blocks. */
static bool needs_unlocking(const struct pair *pair, enum side side, const struct partition *partition)
{
    const struct table *others = pair->facts.disks[other_side(side)].table;
    AUTO(mapping_free) struct mapping mapping = {0};
    pair_mapping_to(pair, side, &mapping);
    const struct partition *other =
        others ? table_find(others, mapping_source(&mapping, partition->number)) : NULL;
    return partition_is_locked(partition) &&
           (shape_branch_on(&mapping.to, partition->number) || (other && other->luks.is_open));
}

/* Left locked, it would be passed over with all of its files. */
static int unlock_data(struct pair *pair, enum side side)
{
    struct system_disk *disk = &pair->facts.disks[side];
    for (size_t i = 0; disk->own_table && disk->chain.has_system && i < disk->own_table->count; i++) {
        struct partition *partition = &disk->own_table->items[i];
        if (!needs_unlocking(pair, side, partition))
            continue;
        bool was_writable = disk->is_writable;
        TRY(partition_unlock(disk->medium, partition, true));
        TRY(require_unlocked(disk->medium, partition));
        TRY(system_disk_load(disk, was_writable));
        pair_observe(pair);
    }
    return 0;
}

/* Nobody can be asked at shutdown, so the keys wait in the kernel until then. */
static int hold_keys(const struct pair *pair, enum side side, enum side target)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    if (!disk->medium)
        return 0;
    int status = require_unlocked(disk->medium, table_find(disk->table, disk->root));
    /* Its owner would fetch the passphrase in vain. */
    if (status < 0 && target == SIDE_CARD)
        TRY(require_admitted(pair, admit_overwrite(&pair->facts.world, target)));
    TRY(target == SIDE_DRIVE ? with_remedy(status, GIVE_THE_KEY) : status);
    FOR_EACH (partition, disk->table)
        if (partition->luks.is_open && !pair->request.settings->dry_run)
            TRY(key_hold(&partition->luks));
    return 0;
}

int catch_up_check(struct catch_up *catch_up)
{
    struct pair *pair = catch_up->pair;
    AUTO(edits_free) struct edits edits = {0};
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        TRY(unlock_data(pair, side));
        enum access access = pair->facts.world.disks[side].access;
        TRY(hold_keys(pair, side, catch_up->target));
        if (access != ACCESS_WRITABLE)
            return refuse("the %s %s", side_title(side),
                          access == ACCESS_ABSENT      ? "is not attached"
                          : access == ACCESS_READ_ONLY ? "takes no writes"
                                                       : "cannot be read");
        TRY(claim_share(pair->facts.disks[side].medium, !pair->request.settings->dry_run));
    }
    TRY(require_admitted(pair, admit_overwrite(&pair->facts.world, catch_up->target)));
    TRY(stranded_admit(pair, catch_up->target,
                       catch_up->target == SIDE_CARD ? SYNC_BRING_BACK : SYNC_CATCH_UP));
    return sync_plan_edits(pair, catch_up->target, &edits);
}

int catch_up_measure(struct catch_up *catch_up, uint64_t *bytes)
{
    struct pair *pair = catch_up->pair;
    AUTO(file_sync_free) struct file_sync file_sync = {0};
    TRY(sync_plan(pair, catch_up->target, &file_sync));
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        TRY(system_disk_unload(&pair->facts.disks[side]));
    int status = file_sync_measure(&file_sync, bytes);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        TRY(system_disk_load(&pair->facts.disks[side], false));
    return status;
}

static void take_outcome(struct catch_up *catch_up, const struct file_sync *file_sync)
{
    catch_up->target_is_whole &= !file_sync->has_begun;
    catch_up->bytes_read += file_sync->totals.bytes_read;
    catch_up->bytes_written += file_sync->totals.bytes_written;
    catch_up->freeze_seconds = file_sync->freeze_seconds;
    FOR_EACH (partition, &file_sync->partitions)
        if (partition->to->number == catch_up->pair->facts.record.disks[catch_up->target].root) {
            catch_up->instant_ns = partition->origin.instant;
            catch_up->instant = partition->origin.instant / 1000000000;
            catch_up->followed = partition->followed;
        }
}

static void set_news(struct pair *pair, const char *news)
{
    COPY_STRING(pair->facts.record.catch_up_news, news);
    pair->facts.record.was_hindered = false;
    pair->outcome.has_unsaved[SIDE_CARD] = pair->outcome.has_unsaved[SIDE_DRIVE] = true;
}

/* Or the board would come up asking for a passphrase that its owner has given up, perhaps long ago. */
static int copy_passphrases(struct pair *pair, enum side side)
{
    const struct system_disk *source = &pair->facts.disks[other_side(side)],
                             *target = &pair->facts.disks[side];
    AUTO(mapping_free) struct mapping mapping = {0};
    pair_mapping_to(pair, side, &mapping);
    FOR_EACH (from, source->table) {
        const struct partition *to = table_find(target->table, mapping_target(&mapping, from->number));
        if (!from->luks.is_open ||
            TRY(key_slots_compare(source->medium, from, target->medium, to)) != SLOTS_CHANGED)
            continue;
        TRY(key_slots_copy(source->medium, from, target->medium, to));
        note_add(pair->request.notes, NOTE_INFO, "passphrases-copied",
                 "The passphrases of the two disks differed. Partition %u of the %s now has those of the %s.",
                 to->number, side_title(side), side_title(other_side(side)));
    }
    return 0;
}

static int copy_changes(struct catch_up *catch_up, struct file_sync *file_sync)
{
    struct pair *pair = catch_up->pair;
    TRY(sync_plan(pair, catch_up->target, file_sync));
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        TRY(system_disk_unload(&pair->facts.disks[side]));
    TRY(copy_passphrases(pair, catch_up->target));
    int status = file_sync_run(file_sync);
    take_outcome(catch_up, file_sync);
    return status;
}

static int check_chain(struct pair *pair, enum side side)
{
    const struct system_disk *disk = &pair->facts.disks[side], *other = &pair->facts.disks[other_side(side)];
    AUTO(notes_free) struct notes findings = {0};
    const struct attached_disk checked = {
        disk->medium->path, disk->table, disk->volumes, {.root = disk->root}};
    struct attached_disk others[] = {
        {other->medium->path, other->table, other->volumes, {.root = other->root}},
        {reword_boot("the card"), pair->facts.boot_disk.table, NULL, {0}}};
    TRY(chain_check(&checked, others, pair->facts.boot_disk.medium ? 2 : 1, &findings));
    const struct note *first = notes_first(&findings, NOTE_FAULT);
    return first ? fail("the %s would not boot: %s", side_title(side), first->text) : 0;
}

/* The source is read again: a kernel upgrade may have come since the plan. */
static int plan_ending(const struct catch_up *catch_up, struct file_sync_ending *out)
{
    struct pair *pair = catch_up->pair;
    enum side side = catch_up->target;
    struct system_disk *source = &pair->facts.disks[other_side(side)];
    AUTO(lineage_free) struct lineage of_source = {0};
    AUTO(mapping_free) struct mapping mapping = {0};
    TRY(system_disk_load(source, true));
    const struct open_disk files = system_disk_files(source);
    TRY(lineage_read(&files, &of_source));
    pair_mapping_to(pair, side, &mapping);
    lineage_descend(&(struct descent){.source = &of_source,
                                      .mapping = &mapping,
                                      .instant = catch_up->instant_ns,
                                      .left_out = side == SIDE_DRIVE ? &pair->facts.record.excludes : NULL},
                    pair->facts.disks[side].table->id, &out->lineage);
    return sync_plan_edits(pair, side, &out->edits);
}

static int edit_target(struct catch_up *catch_up, struct file_sync *file_sync)
{
    struct pair *pair = catch_up->pair;
    AUTO(file_sync_ending_free) struct file_sync_ending ending = {0};
    TRY(plan_ending(catch_up, &ending));
    int status = file_sync_commit(file_sync, &ending);
    catch_up->target_is_whole &= !file_sync->has_begun;
    TRY(status);
    TRY(system_disk_load(&pair->facts.disks[catch_up->target], true));
    TRY(sync_plan_finish(pair, catch_up->target));
    return check_chain(pair, catch_up->target);
}

bool catch_up_can_mend_card(const struct pair *pair)
{
    const struct record *record = &pair->facts.record;
    /* What was staged would undo whatever the card has had since. */
    return record->state.torn && record->is_staged && !record->card_restarted &&
           pair->facts.world.running != SIDE_CARD && catch_up_target(&record->state) == SIDE_CARD;
}

int catch_up_mend_card(struct pair *pair)
{
    struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    struct record *record = &pair->facts.record;
    AUTO(strings_free) struct strings kept = {0};
    int64_t instant;
    if (!catch_up_can_mend_card(pair))
        return 0;
    TRY(system_disk_unload(card));
    int was_cut_short =
        TRY(file_sync_resume(card->medium, card->table, record->disks[SIDE_CARD].root, &instant, &kept));
    if (kept.count)
        note_add(
            pair->request.notes, NOTE_WARNING, "set-aside",
            reword(
                "Files had been written on the card since its copy was cut short, such as %s. They are kept "
                "in " ASIDE_DIRECTORY " on the same partition."),
            kept.items[0]);
    TRY(system_disk_load(card, true));
    /* This follows the commit, so it may be due in either case. It changes nothing on yesterday's card. */
    TRY(sync_plan_finish(pair, SIDE_CARD));
    pair_observe(pair);
    if (was_cut_short)
        record->parted = record->disks[SIDE_CARD].instant = instant / 1000000000;
    pair->outcome.has_failure = false;
    pair_run(pair, EVENT_CAUGHT_UP_FOR_NOW);
    return pair->outcome.decision.is_left_undone[SIDE_CARD] && pair->outcome.has_failure ? pair_fail(pair, "")
                                                                                         : 0;
}

static bool has_aside(const struct system_disk *disk, unsigned number)
{
    struct volume *volume;
    return table_find(disk->table, number) && volumes_get(disk->volumes, number, &volume) > 0 &&
           volume_kind(volume, ASIDE_DIRECTORY) == FILE_DIRECTORY;
}

/* The run that set files aside may have been cut short before it could say so. */
static bool has_set_files_aside(const struct pair *pair)
{
    FOR_EACH (partition, pair->facts.disks[SIDE_DRIVE].table)
        if (has_aside(&pair->facts.disks[SIDE_DRIVE], partition->number) &&
            !has_aside(&pair->facts.disks[SIDE_CARD],
                       mapping_source(&pair->facts.record.mapping, partition->number)))
            return true;
    return false;
}

/* At shutdown nobody reads the console, so the login message tells what the target did not get or keep. */
static void note_success(struct catch_up *catch_up, double started)
{
    struct pair *pair = catch_up->pair;
    struct record *record = &pair->facts.record;
    AUTO(strings_free) struct strings sentences = {0};
    if (catch_up->target == SIDE_DRIVE && (catch_up->changed_on_target.count || has_set_files_aside(pair)))
        strings_add(&sentences,
                    reword("Files had been changed on the drive before it took over. The card's won, and "
                           "the drive's are in " ASIDE_DIRECTORY " on the same partition."));
    FOR_EACH (note, pair->request.notes)
        if (streq(note->code, "partition-left") || streq(note->code, "writers-killed") ||
            streq(note->code, "passphrases-copied"))
            strings_add(&sentences, note->text);
    if (catch_up->is_last && pair->facts.world.is_hindered)
        strings_add(&sentences, pair->facts.hindrance);
    AUTO_FREE char *news = strings_join(&sentences, " ");
    set_news(pair, news);
    record->parted = record->disks[SIDE_CARD].instant = record->disks[SIDE_DRIVE].instant = catch_up->instant;
    record->card_restarted = 0;
    record->stranded = (struct stranded){0};
    record->last_catch_up =
        (struct catch_up_result){catch_up->target, catch_up->instant, catch_up->bytes_written,
                                 (uint64_t)((monotonic_seconds() - started) * 1000)};
    if (catch_up->target == SIDE_DRIVE)
        record->snapshot_time = catch_up->instant;
}

static int run_event(struct pair *pair, enum event event)
{
    pair->outcome.has_failure = false;
    pair_run(pair, event);
    return pair_require_done(pair);
}

/* One copy, with its edits. Appends what shows that the source has not stood still since, where it has to. */
static int sync_once(struct catch_up *catch_up, struct strings *later_writes)
{
    struct pair *pair = catch_up->pair;
    enum side side = catch_up->target;
    AUTO(file_sync_free) struct file_sync file_sync = {0};
    progress_step("Copying the %s's changes to the %s", side_title(other_side(side)), side_title(side));
    if (side == SIDE_DRIVE)
        TRY(stranded_set_aside(pair, !catch_up->target_is_whole, &catch_up->changed_on_target));
    TRY(copy_changes(catch_up, &file_sync));
    progress_step("Editing and checking the boot files");
    TRY(edit_target(catch_up, &file_sync));
    catch_up->target_is_whole = true;
    /* Without systemd there is no later moment, and the plan says that what follows stays behind. */
    bool goes_on_running = pair->facts.world.running == other_side(side) && !running_under_systemd();
    if (!catch_up->is_last || goes_on_running)
        return 0;
    return file_sync_find_later_writes(&file_sync, !catch_up->ends_writers, later_writes);
}

static int sync_until_still(struct catch_up *catch_up)
{
    const char *source = side_title(other_side(catch_up->target));
    for (int attempt = 1;; attempt++) {
        AUTO(strings_free) struct strings later_writes = {0};
        TRY(sync_once(catch_up, &later_writes));
        if (!later_writes.count)
            return 0;
        AUTO_FREE char *evidence = strings_join(&later_writes, "; ");
        if (!catch_up->ends_writers || attempt == ATTEMPT_LIMIT)
            return with_remedy(
                fail("the %s is still in use, so the boot was not switched: %s", source, evidence),
                "Stop what writes to the %s, or unmount it, and run this again.", source);
        progress_step("Once more, since %s", evidence);
        TRY(shutdown_end_writers(catch_up->pair->request.notes));
        pair_observe(catch_up->pair);
    }
}

static int sync_and_switch(struct catch_up *catch_up, double started)
{
    struct pair *pair = catch_up->pair;
    enum side side = catch_up->target;
    /* A journal may hold the record of a run that a power cut ended. */
    for (enum side each = SIDE_CARD; each < SIDE_COUNT; each++)
        pair_make_writable(pair, each);
    pair_observe(pair);
    TRY(catch_up_mend_card(pair));
    bool was_torn = pair->facts.record.state.torn;
    pair->facts.record.may_copy_in_place |= pair->request.settings->allowed & GUARD_BIT(GUARD_IN_PLACE);
    pair->facts.record.is_staged = side == SIDE_CARD && !pair->facts.record.may_copy_in_place && !was_torn;
    TRY(run_event(pair, EVENT_CATCH_UP_BEGUN));
    if (!pair->facts.record.state.torn)
        return fail(reword("the drive has been started meanwhile, and may hold newer data"));
    catch_up->target_is_whole = !was_torn;
    if (catch_up->is_last)
        recheck_plan(pair);
    TRY(sync_until_still(catch_up));
    pair_observe(pair);
    note_success(catch_up, started);
    if (!catch_up->is_last)
        return run_event(pair, EVENT_CAUGHT_UP_FOR_NOW);
    progress_step(pair->facts.world.is_hindered ? "Putting the boot switch off" : "Switching the boot");
    bool was_hidden_for_now = pair->facts.world.effects[EFFECT_HIDDEN_FOR_NOW] == PRESENCE_PRESENT;
    int status = run_event(pair, EVENT_CAUGHT_UP);
    catch_up->has_switched = !pair->facts.record.state.behind;
    /* A hidden drive's loader files can be followed only now. */
    if (status >= 0 && was_hidden_for_now && side == SIDE_DRIVE && catch_up->has_switched)
        status = check_chain(pair, side);
    return status;
}

int catch_up_record_failure(struct catch_up *catch_up, int status)
{
    struct pair *pair = catch_up->pair;
    struct error cause = *error_last();
    AUTO_FREE char *news = xformat("The last catch-up failed: %.400s.", cause.cause);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        if (pair->facts.disks[side].medium && !pair->facts.disks[side].chain.has_system &&
            system_disk_load(&pair->facts.disks[side], false) < 0)
            system_disk_unload(&pair->facts.disks[side]);
    pair->facts.world.firmware_failed = false;
    pair_make_writable(pair, other_side(catch_up->target));
    pair_observe(pair);
    pair_run(pair, event_after_failed_catch_up(&pair->facts.record.state, catch_up->target_is_whole));
    set_news(pair, news);
    pair_save_details(pair);
    *error_last() = cause;
    return status;
}

int catch_up_run(struct catch_up *catch_up)
{
    struct pair *pair = catch_up->pair;
    double started = monotonic_seconds();
    int status = sync_and_switch(catch_up, started);
    catch_up->seconds = monotonic_seconds() - started;
    if (status < 0)
        return catch_up_record_failure(catch_up, status);
    if (catch_up->has_switched && follow_stop(pair->facts.disks[other_side(catch_up->target)].medium) < 0)
        note_add(pair->request.notes, NOTE_WARNING, "follower-left", "The follower is still running: %s.",
                 error_last()->cause);
    return 0;
}
