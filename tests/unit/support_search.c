#include "support_search.h"

#include "bootshift/base/memory.h"
#include "bootshift/migration/admit.h"
#include "support_states.h"

#include <string.h>

#define NEW_ID 9 /* until model_normalise() */
#define BOTH attachments[0]

static void erase_drive(struct model *model)
{
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        model->has[effect] &= effect_side(effect) != SIDE_DRIVE;
    model->records[SIDE_DRIVE] = (struct model_record){0};
    model->drive_exists = model->is_mixture[SIDE_DRIVE] = model->may_also_start = model->modules[SIDE_DRIVE] =
        false;
    model->kernel[SIDE_DRIVE] = model->kernel[SIDE_CARD];
    model->wanted = SIDE_CARD;
}

static void crash(struct search *search, struct model model)
{
    model.running = SIDE_NEITHER;
    model.has[EFFECT_ONE_SHOT] = false;
    model.is_shaken = true;
    reach(search, model);
}

static bool has_both(const struct model *model, struct attachment attached)
{
    return model->drive_exists && attached.access[SIDE_CARD] == ACCESS_WRITABLE &&
           attached.access[SIDE_DRIVE] == ACCESS_WRITABLE;
}

/* Whose copy leads to the other disk, as in pair_open(). */
static enum side anchor_of(const struct model *model)
{
    enum side side = model->running ? model->running : SIDE_CARD;
    return model->records[side].status == COPY_GOOD && !model->records[side].is_foreign ? side : SIDE_NEITHER;
}

static void check_save(struct search *search, const struct model *model, const struct decision *decision,
                       enum side side, enum event event)
{
    const struct model_record *present = &model->records[side];
    require(search,
            !present->is_foreign && (side == SIDE_DRIVE || event == EVENT_EQUIP || event == EVENT_START ||
                                     present->id == decision->outcome.id ||
                                     present->id == decision->outcome.replaces || decision->outcome.proven),
            "no record replaces another migration's");
    if (present->status && present->id == decision->outcome.id)
        require(search,
                decision->intention.goal >= present->goal && decision->intention.proven >= present->proven,
                "the goal only rises, and a good boot is never forgotten");
}

/* Which disk the owner would want to start, from what has been asked and which disk has been in use. */
static void follow_use(struct model *model, struct attachment attached, const struct state *state,
                       enum event event)
{
    const struct model_record *card = &model->records[SIDE_CARD];
    bool is_asked = event == EVENT_START || event == EVENT_ROLL_BACK || event == EVENT_RETIRE ||
                    event >= EVENT_BRING_DATA;
    bool card_was_asked_for = card->is_foreign || (card->goal >= GOAL_ROLLED_BACK && !card->behind);
    if (is_asked && (card->id == state->id || (state->proven && card->goal < GOAL_ROLLED_BACK))) {
        model->wanted = (uint8_t)state_destination(state);
        /* Until the drive has started, the card holds all that it does. */
        model->may_also_start = state->goal == GOAL_TRIAL && !state->behind;
    } else if (event == EVENT_BOOT && model->running == SIDE_DRIVE && state->goal == GOAL_DRIVE &&
               !card_was_asked_for &&
               (model->may_also_start || attached.access[SIDE_CARD] < ACCESS_READ_ONLY)) {
        model->wanted = SIDE_DRIVE;
        model->may_also_start = false;
    } else if (event == EVENT_BOOT && model->running == SIDE_CARD && model->may_also_start &&
               card->id == state->id && (state->way.catches_up || state->goal == GOAL_GIVEN_UP)) {
        model->wanted = SIDE_CARD;
        model->may_also_start = false;
    }
}

/* One run of the machine, with a crash after each step. Returns whether it left nothing undone. */
static bool run_in(struct search *search, struct model *model, struct attachment attached,
                   const struct world *world, enum event event, struct decision *out)
{
    struct decision decision = search->decide(world, event);
    FOR_EACH (step, &decision) {
        if (step->action == ACTION_SAVE)
            check_save(search, model, &decision, step->side, event);
        model_take_step(search->board, model, &decision, step);
        if (step->action == ACTION_SAVE)
            follow_use(model, attached, &decision.intention, event);
        struct model crashed = *model;
        if (event == EVENT_EQUIP)
            erase_drive(&crashed);
        crash(search, crashed);
    }
    if (event == EVENT_START || event == EVENT_CAUGHT_UP)
        model->has_rebooted = false;
    bool is_whole = has_both(model, attached) && !merge(world).is_superseded;
    model->is_shaken =
        !is_whole && (model->is_shaken || decision.count || decision.is_left_undone[SIDE_CARD] ||
                      decision.is_left_undone[SIDE_DRIVE]);
    model->upgrade_is_open &= !is_whole;
    if (out)
        *out = decision;
    return !decision.is_left_undone[SIDE_CARD] &&
           (state_phase(&decision.outcome) == PHASE_CARD || !decision.is_left_undone[SIDE_DRIVE]);
}

static struct world observe(const struct search *search, const struct model *model,
                            struct attachment attached)
{
    return model_observe(search->board, model, attached, anchor_of(model));
}

static bool run(struct search *search, struct model *model, struct attachment attached, enum event event,
                bool will_power_off)
{
    struct world world = observe(search, model, attached);
    world.will_power_off = will_power_off;
    bool is_done = run_in(search, model, attached, &world, event, NULL);
    if (event == EVENT_REVIEW || event == EVENT_ROLL_BACK) {
        struct model again = *model;
        world = observe(search, model, attached);
        world.will_power_off = will_power_off;
        struct decision second = search->decide(&world, event);
        FOR_EACH (step, &second)
            model_take_step(search->board, &again, &second, step);
        require(search, memcmp(&again, model, sizeof(again)) == 0, "a second run changes nothing");
    }
    return is_done;
}

/* What the units and the hooks run, where they are installed. */
static bool has_units(const struct model *model)
{
    return anchor_of(model) &&
           model->has[model->running == SIDE_CARD ? EFFECT_CARD_UNITS : EFFECT_DRIVE_UNITS];
}

static struct state merged_state(const struct search *search, const struct model *model,
                                 struct attachment attached)
{
    struct world world = observe(search, model, attached);
    return merge(&world).state;
}

static bool can_fall_back(const struct way *way)
{
    return way->trial != TRIAL_NONE;
}

static void check_start(struct search *search, const struct model *before, struct attachment attached,
                        struct model_boot boot, bool root_is_broken)
{
    const struct way *way = &search->board->way;
    bool has_card = attached.access[SIDE_CARD] >= ACCESS_READ_ONLY,
         has_drive = before->drive_exists && attached.access[SIDE_DRIVE] >= ACCESS_READ_ONLY;
    bool is_cut_off = before->is_shaken && (!has_both(before, attached) || root_is_broken);
    /* Alone, a drive need not start if it has no loader, or was hidden because the card is the one to start.
     */
    bool drive_is_excused =
        way->root_only || (before->has[EFFECT_PARKED] &&
                           (before->wanted == SIDE_CARD || before->may_also_start || before->is_shaken));
    bool card_is_excused = is_cut_off || (!can_fall_back(way) && (root_is_broken || way->card_starts_drive));
    if (!boot.root)
        require(search,
                has_card ? (!has_drive || root_is_broken) && card_is_excused : !has_drive || drive_is_excused,
                "a disk that is attached and sound starts");
    if (boot.root && !before->upgrade_is_open && !before->is_mixture[boot.root])
        require(search, before->modules[boot.root] & boot.kernel, "the kernel that starts has its modules");
    bool wanted_can_start = before->wanted == SIDE_CARD
                                ? has_card
                                : has_drive && !root_is_broken && (has_card || !way->root_only);
    if (boot.root && boot.root != before->wanted && wanted_can_start && !before->may_also_start)
        require(search, before->is_shaken || way->needs_manual_step,
                "the older disk starts only if the newer cannot, or the owner asked");
}

/* Returns whether the unit reboots the board. */
static bool after_boot(struct search *search, struct model *model, struct attachment attached,
                       enum reason fallback)
{
    struct decision decision = {0};
    if (!has_units(model))
        return false;
    struct world world = observe(search, model, attached);
    world.fallback = fallback;
    run_in(search, model, attached, &world, EVENT_BOOT, &decision);
    follow_use(model, attached, &decision.outcome, EVENT_BOOT);
    /* explain.c warns wherever the running disk is not the destination. */
    if (model->running != model->wanted && !model->may_also_start && has_both(model, attached))
        require(search, state_destination(&decision.outcome) != model->running,
                "a board on its older disk says so");
    return decision.should_reboot;
}

static void boot(struct search *search, struct model model, struct attachment attached, bool root_is_broken)
{
    const struct model before = model;
    struct model_boot started = model_power_on(search->board, &model, attached, root_is_broken);
    if (started.resets)
        started = model_power_on(search->board, &model, attached, root_is_broken);
    check_start(search, &before, attached, started, root_is_broken);
    model.running = started.root;
    if (started.root && attached.access[started.root] == ACCESS_WRITABLE) {

        crash(search, model);
        after_boot(search, &model, attached, started.fallback);
        reach(search, model);
    }
}

static bool catch_up(struct search *search, struct model *model, struct attachment attached, bool is_last,
                     bool will_power_off)
{
    struct state state = merged_state(search, model, attached);
    enum side target = state.goal == GOAL_TRIAL ? SIDE_DRIVE : SIDE_CARD;
    if (!has_both(model, attached) || model->running == target ||
        !run(search, model, attached, EVENT_CATCH_UP_BEGUN, false))
        return false;
    require(search, target == SIDE_CARD || !state.proven,
            "a catch-up never overwrites a drive that has taken over");
    model->is_mixture[target] = true;
    crash(search, *model);
    model_copy(search->board, model, target, search->board->way.card_starts_drive);
    crash(search, *model);
    return run(search, model, attached, is_last ? EVENT_CAUGHT_UP : EVENT_CAUGHT_UP_FOR_NOW, will_power_off);
}

static void shut_down(struct search *search, struct model *model, struct attachment attached, bool powers_off)
{
    if (has_units(model) && !(merged_state(search, model, attached).behind &&
                              catch_up(search, model, attached, true, powers_off)))
        run(search, model, attached, EVENT_REVIEW, powers_off);
    model->has[EFFECT_ONE_SHOT] &= !powers_off;
    model->running = SIDE_NEITHER;
}

static void upgrade_kernel(struct search *search, struct model model, struct attachment attached)
{
    /* The upgrade itself needs the boot files that it writes to. */
    if (model.running == SIDE_DRIVE && search->board->shares_boot &&
        attached.access[SIDE_CARD] != ACCESS_WRITABLE)
        return;
    model_upgrade_kernel(search->board, &model, model.running);
    if (has_units(&model)) {
        model.is_shaken = model.upgrade_is_open = true;
        crash(search, model);
        run(search, &model, attached, EVENT_REVIEW, false);
    } else {
        model.upgrade_is_open |= model.is_shaken;
    }
    reach(search, model);
}

static bool card_can_run_alone(const struct search *search, const struct model *model,
                               struct attachment attached)
{
    bool can_borrow = model->drive_exists && attached.access[SIDE_DRIVE] >= ACCESS_READ_ONLY &&
                      model->modules[SIDE_DRIVE] & model->kernel[SIDE_CARD];
    return !model->is_mixture[SIDE_CARD] &&
           (!search->board->way.card_starts_drive || model->modules[SIDE_CARD] & model->kernel[SIDE_CARD] ||
            can_borrow);
}

static struct world new_migration(const struct search *search, const struct model *model, bool catches_up,
                                  bool is_proven)
{
    struct world world = model_observe(search->board, model, BOTH, SIDE_CARD);
    struct state state = {.id = NEW_ID,
                          .replaces = model->records[SIDE_CARD].id,
                          .way = search->board->way,
                          .goal = is_proven ? GOAL_DRIVE : GOAL_TRIAL,
                          .proven = is_proven,
                          .behind = catches_up};
    state.way.catches_up = catches_up;
    world.disks[SIDE_CARD] = (struct observed_disk){
        .access = ACCESS_WRITABLE, .status = COPY_GOOD, .copy = state, .is_outdated = true};
    world.copies_are_of_one_pair = world.disks[SIDE_DRIVE].status == COPY_GOOD;
    world.disks[SIDE_DRIVE].status = COPY_NONE;
    if (model->trial_started)
        world.effects[EFFECT_TRIAL_GATE] = PRESENCE_PARTIAL;
    if (model->has[EFFECT_ONE_SHOT])
        world.effects[EFFECT_ONE_SHOT] = PRESENCE_PARTIAL;
    return world;
}

static bool retire(struct search *search, struct model *model, struct attachment attached)
{
    return !anchor_of(model) ||
           (card_can_run_alone(search, model, attached) && run(search, model, attached, EVENT_RETIRE, false));
}

static void migrate(struct search *search, struct model model, bool catches_up)
{
    if (model.running != SIDE_CARD || !retire(search, &model, attachments[1]) ||
        (search->board->firmware == FIRMWARE_BY_STUCK_ORDER && model.order_flashed))
        return;
    erase_drive(&model);
    crash(search, model);
    model.drive_exists = true;
    model_copy(search->board, &model, SIDE_DRIVE, false);
    struct world world = new_migration(search, &model, catches_up, false);
    run_in(search, &model, BOTH, &world, EVENT_EQUIP, NULL);
    model.may_also_start = !catches_up;

    crash(search, model);
    world = observe(search, &model, BOTH);
    run_in(search, &model, BOTH, &world, EVENT_START, NULL);
    reach(search, model);
}

/* The card goes on to another drive, which is not modelled: the first must then keep out of its way. */
static void migrate_elsewhere(struct search *search, struct model model, struct attachment attached)
{
    if (model.running != SIDE_CARD || !anchor_of(&model) || !retire(search, &model, attached))
        return;
    model.records[SIDE_CARD] = (struct model_record){
        .status = COPY_GOOD, .id = NEW_ID, .replaces = model.records[SIDE_CARD].id, .is_foreign = true};
    model.wanted = SIDE_CARD;
    model.may_also_start = false;
    reach(search, model);
}

static bool switch_to_drive(struct search *search, struct model *model)
{
    if (!model->drive_exists || model->is_mixture[SIDE_DRIVE] || model->is_mixture[SIDE_CARD] ||
        model->records[SIDE_CARD].is_foreign || (!model->running && way_is_one_shot(&search->board->way)))
        return false;

    struct world world =
        new_migration(search, model, false,
                      model->running == SIDE_DRIVE || merged_state(search, model, BOTH).goal == GOAL_DRIVE);

    return run_in(search, model, BOTH, &world, EVENT_START, NULL);
}

static bool roll_back(struct search *search, struct model *model, struct attachment attached, bool with_data)
{
    if (!anchor_of(model) || attached.access[SIDE_CARD] != ACCESS_WRITABLE ||
        model->records[SIDE_CARD].is_foreign)
        return false;
    if (!with_data)
        return card_can_run_alone(search, model, attached) &&
               run(search, model, attached, EVENT_ROLL_BACK, false);
    struct state state = merged_state(search, model, attached);
    return model->running == SIDE_DRIVE && state.proven && state.goal != GOAL_RETIRED &&
           has_both(model, attached) && run(search, model, attached, EVENT_BRING_DATA, false) &&
           catch_up(search, model, attached, false, false);
}

/* `clone --update` from the running disk onto the other, where its guards allow. */
static void update_other(struct search *search, struct model model)
{
    enum side target = other_side(model.running);
    struct world world = observe(search, &model, BOTH);
    if (!model.drive_exists || model.records[SIDE_CARD].is_foreign || disk_is_needed(&world, target, false) ||
        model.is_mixture[model.running])
        return;
    model_copy(search->board, &model, target, false);
    if (target == SIDE_DRIVE)
        model.has[EFFECT_PARKED] = model.has[EFFECT_TRIAL_GATE] = model.has[EFFECT_BEHIND_GATE] =
            model.has[EFFECT_SHARED_BOOT] = false;
    else if (search->board->shares_boot && !(model.modules[SIDE_CARD] & model.kernel[SIDE_CARD]))
        return;
    crash(search, model);
    run(search, &model, BOTH, target == SIDE_CARD ? EVENT_CARD_UPDATED : EVENT_REVIEW, false);
    reach(search, model);
}

static void wipe_drive(struct search *search, struct model model)
{
    struct world world = observe(search, &model, BOTH);
    if (model.running != SIDE_CARD || disk_is_needed(&world, SIDE_DRIVE, false))
        return;
    require(search, !model.has[EFFECT_REDIRECT], "a drive that the card names is not wiped");
    erase_drive(&model);
    reach(search, model);
}

static enum side starts_after_reboot(struct search *search, struct model model)
{
    shut_down(search, &model, BOTH, false);
    struct model_boot started = model_power_on(search->board, &model, BOTH, false);
    model.running = started.root;
    if (started.root && after_boot(search, &model, BOTH, started.fallback))
        return model_power_on(search->board, &model, BOTH, false).root;
    return started.root;
}

/* With both disks attached and a system running. A disk that is a mixture needs its catch-up finished. */
static void check_reach(struct search *search, const struct model *model)
{
    if (!anchor_of(model) || !model->drive_exists || model->records[SIDE_CARD].is_foreign ||
        model->is_mixture[model->running])
        return;
    struct model to_card = *model, to_drive = *model;
    search->is_probing = true;
    bool needs_data = model->is_mixture[SIDE_CARD] || !card_can_run_alone(search, model, BOTH);
    if (!needs_data ||
        (model->running == SIDE_DRIVE && model->modules[SIDE_DRIVE] & model->kernel[SIDE_CARD]))
        require(search,
                roll_back(search, &to_card, BOTH, needs_data) &&
                    starts_after_reboot(search, to_card) == SIDE_CARD,
                "one command reaches the card");
    bool has_modules = (model->modules[SIDE_CARD] | model->modules[SIDE_DRIVE]) & model->kernel[SIDE_CARD];
    if (!search->board->way.needs_manual_step && !model->is_mixture[SIDE_CARD] && has_modules)
        require(search,
                (model->is_mixture[SIDE_DRIVE] || switch_to_drive(search, &to_drive)) &&
                    (starts_after_reboot(search, to_drive) == SIDE_DRIVE ||
                     (model->is_mixture[SIDE_DRIVE] && !merged_state(search, model, BOTH).behind)),
                "one command reaches the drive");
    search->is_probing = false;
}

#define EVENT(name, call)                                                                                    \
    do {                                                                                                     \
        struct model model = *state;                                                                         \
        if (!search->broken_promise) {                                                                       \
            search->from.event = name;                                                                       \
            call;                                                                                            \
        }                                                                                                    \
    } while (0)

static void leave_running(struct search *search, const struct model *state, struct attachment attached)
{
    if (attached.access[state->running] != ACCESS_WRITABLE)
        return;
    EVENT("reboot", shut_down(search, &model, attached, false); reach(search, model));
    EVENT("power off", shut_down(search, &model, attached, true); reach(search, model));
    EVENT("kernel upgrade", upgrade_kernel(search, model, attached));
    EVENT("rollback", roll_back(search, &model, attached, false); reach(search, model));
    EVENT("migrate to another drive", migrate_elsewhere(search, model, attached));
}

static void leave(struct search *search, const struct model *state)
{
    for (uint8_t i = 0; i < COUNT_OF(attachments) && !search->broken_promise; i++) {
        search->from.attachment = i;
        if (state->running)
            leave_running(search, state, attachments[i]);
        else
            EVENT("boot", boot(search, model, attachments[i], false));
    }
    if (search->broken_promise)
        return;
    search->from.attachment = 0;
    if (!state->running) {
        if (state->records[SIDE_DRIVE].goal == GOAL_TRIAL)
            EVENT("boot, with a broken new root", boot(search, model, BOTH, true));
        return;
    }
    EVENT("power cut", model.running = model.has[EFFECT_ONE_SHOT] = 0; reach(search, model));
    EVENT("migrate", if (!model.records[SIDE_CARD].is_foreign) migrate(search, model, true));
    EVENT("migrate --no-catch-up", if (!model.records[SIDE_CARD].is_foreign) migrate(search, model, false));
    if (!anchor_of(state))
        return;
    EVENT("catch-up",
          if (merged_state(search, &model, BOTH).behind) catch_up(search, &model, BOTH, false, false);
          reach(search, model));
    EVENT("switch", switch_to_drive(search, &model); reach(search, model));
    EVENT("rollback --with-data", roll_back(search, &model, BOTH, true); reach(search, model));
    EVENT("clone --update", update_other(search, model));
    EVENT("wipe", wipe_drive(search, model));
    EVENT("one command", check_reach(search, &model));
}

struct search_result search_states(const struct model_board *board, decider *decide_with, bool tells_story)
{
    struct search search = search_new(board, decide_with);
    reach(&search, (struct model){
                       .running = SIDE_CARD, .wanted = SIDE_CARD, .kernel = {0, 1, 1}, .modules = {0, 1, 0}});
    for (size_t next = 0; next < search.count && !search.broken_promise; next++) {
        const struct model state = search.items[next].model;
        search.from.parent = (uint32_t)next;
        leave(&search, &state);
    }
    if (search.broken_promise && tells_story)
        tell_broken_promise(&search);
    search_free(&search);
    return (struct search_result){search.count, search.broken_promise};
}
