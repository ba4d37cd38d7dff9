#include "bootshift/migration/apply.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "migration/effects/effects.h"
#include "migration/effects/program.h"
#include "migration/record/store.h"

#include <time.h>

static bool writes_to(const struct decision *decision, enum side side)
{
    FOR_EACH (step, decision)
        if (step_side(step) == side || step_side(step) == SIDE_NEITHER)
            return true;
    return false;
}

/* A disk with nothing to do is not even mounted for writing, unless its journal may hold a newer record. */
static void open_for_writing(struct pair *pair, enum event event)
{
    for (bool has_opened = true; has_opened;) {
        struct decision decision = decide(&pair->facts.world, event);
        has_opened = false;
        for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
            const struct system_disk *disk = &pair->facts.disks[side];
            const struct observed_disk *seen = &pair->facts.world.disks[side];
            if (!disk->medium || disk->is_writable || seen->is_failing || seen->access == ACCESS_READ_ONLY ||
                event == EVENT_EQUIP || !(writes_to(&decision, side) || system_disk_awaits_replay(disk)))
                continue;
            pair_make_writable(pair, side);
            has_opened = true;
        }
        if (has_opened)
            pair_observe(pair);
    }
}

/* The time at which the board leaves a disk is the age of that disk's data. */
static void note_instants(struct pair *pair, enum event event)
{
    struct record *record = &pair->facts.record;
    const struct state *before = &record->state, *after = &pair->outcome.decision.intention;
    enum side running = pair->facts.world.running;
    if (event == EVENT_START || event == EVENT_CAUGHT_UP)
        running_boot_id(record->boot_id);
    if (running == SIDE_CARD && state_phase(after) == PHASE_DRIVE) {
        /* Starting in the drive's place makes the card's data no newer. */
        if (pair->outcome.decision.card_stands_in && !record->card_restarted) {
            record->card_restarted = time(NULL);
            pair->outcome.has_unsaved[SIDE_CARD] = true;
        }
        return;
    }
    /* A catch-up has an instant of its own. */
    if ((state_equal(before, after) && event != EVENT_START) || event >= EVENT_CATCH_UP_BEGUN)
        return;
    if (running != SIDE_NEITHER && (running == SIDE_CARD || after->proven))
        record->disks[running].instant = time(NULL);
    if (after->proven && !before->proven && !after->strategy.catches_up && !record->is_adoption &&
        running == SIDE_DRIVE)
        record->disks[SIDE_CARD].instant = record->disks[SIDE_DRIVE].instant - 1;
}

static int save(struct pair *pair, const struct action_step *step)
{
    struct world before = pair->facts.world;
    /* The first release's program, which runs at each boot, would not read what is written here. */
    TRY(program_replace_outdated(pair, &pair->facts.disks[step->side]));
    world_advance(&pair->facts.world, &pair->outcome.decision, step);
    int status = store_record(pair, step->side);
    pair->facts.world = before;
    return status;
}

/* A write that reports success may still have changed nothing, or the wrong file. */
static int check_took(struct pair *pair, const struct action_step *step)
{
    const struct effect_kind *kind = effect_kind(step->effect);
    bool applies = step->action == ACTION_APPLY;
    const struct world before = pair->facts.world;
    enum presence found = kind->check(pair);
    pair->facts.world = before;
    /* The owner has been told of an order that cannot be taken back from here. */
    if (found == PRESENCE_MOOT || found == (applies ? PRESENCE_PRESENT : PRESENCE_ABSENT) ||
        (step->effect == EFFECT_ORDER && !applies && before.order_is_stuck))
        return 0;
    pair->facts.world.effects[step->effect] = found;
    return fail("%s could not be %s: the change does not read back", reword(kind->name),
                applies ? "put in place" : "taken back");
}

static int take_step(struct pair *pair, const struct action_step *step)
{
    if (step->action == ACTION_SAVE)
        return save(pair, step);
    const struct effect_kind *kind = effect_kind(step->effect);
    enum side side = effect_side(step->effect);
    progress_detail("%s: %s", step->action == ACTION_APPLY ? "apply" : "revert", kind->name);
    TRY(step->action == ACTION_APPLY ? kind->apply(pair) : kind->revert(pair));
    if (kind->edits_boot_files)
        TRY(system_disk_reload(side == SIDE_CARD ? pair_loader(pair) : &pair->facts.disks[side]));
    return check_took(pair, step);
}

static void note_failed(struct pair *pair, const struct action_step *step)
{
    pair_note_failure(pair);
    world_fail(&pair->facts.world, step);
}

/* Returns whether the world went as foreseen. */
static bool take_steps(struct pair *pair)
{
    FOR_EACH (step, &pair->outcome.decision) {
        bool was_stuck = pair->facts.world.order_is_stuck;
        if (take_step(pair, step) < 0) {
            note_failed(pair, step);
            return false;
        }
        world_advance(&pair->facts.world, &pair->outcome.decision, step);
        if (was_stuck != pair->facts.world.order_is_stuck)
            return false;
    }
    return true;
}

void pair_save_details(struct pair *pair)
{
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        const struct observed_disk *seen = &pair->facts.world.disks[side];
        if (pair->outcome.has_unsaved[side] && pair->facts.disks[side].is_writable &&
            seen->access == ACCESS_WRITABLE && !seen->is_failing && seen->status == COPY_GOOD &&
            seen->copy.id == pair->facts.record.state.id && store_record(pair, side) < 0)
            note_failed(pair, &(struct action_step){.action = ACTION_SAVE, .side = side});
    }
}

void pair_run(struct pair *pair, enum event event)
{
    open_for_writing(pair, event);
    do {
        pair->outcome.decision = decide(&pair->facts.world, event);
        note_instants(pair, event);
        pair->facts.record.state = pair->outcome.decision.intention;
    } while (!take_steps(pair));
    pair->facts.record.state = pair->outcome.decision.outcome;
    if (locked_drive_needs_hiding(&pair->facts.world, &pair->facts.record.state) &&
        locked_drive_hide(pair) < 0)
        note_add(pair->request.notes, NOTE_WARNING, "drive-unreadable",
                 reword("The drive could not be hidden from the firmware: %s."), error_last()->cause);
    pair_save_details(pair);
}

int pair_fail(const struct pair *pair, const char *otherwise)
{
    if (!pair->outcome.has_failure)
        return fail("%s", otherwise);
    *error_last() = pair->outcome.failure;
    return ERROR_FAILED;
}

int pair_require_done(const struct pair *pair)
{
    static const char *const causes[] = {[SHORTFALL_CARD] = "the card cannot be written",
                                         [SHORTFALL_DRIVE] = "the drive cannot be written",
                                         [SHORTFALL_FIRMWARE] = "the firmware cannot be changed",
                                         [SHORTFALL_SWITCH] = "the boot switch is incomplete"};
    enum shortfall shortfall = shortfall_of(&pair->facts.world, &pair->outcome.decision);
    return shortfall ? pair_fail(pair, reword(causes[shortfall])) : 0;
}

void pair_describe(struct pair *pair, const struct decision *decision, struct strings *lines)
{
    FOR_EACH (step, decision) {
        const struct effect_kind *kind = effect_kind(step->effect);
        if (step->action != ACTION_SAVE && kind->describe)
            kind->describe(pair, step->action == ACTION_APPLY, lines);
    }
    if (locked_drive_needs_hiding(&pair->facts.world, &decision->outcome))
        effect_kind(EFFECT_HIDDEN_FOR_NOW)->describe(pair, true, lines);
}
