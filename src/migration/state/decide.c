/* An event changes the goal, and the goal says which effects are wanted. */
#include "bootshift/migration/state.h"

static void set_goal(struct state *state, enum goal goal, enum reason reason)
{
    if (state->goal > goal)
        return;
    state->left_torn |= state->torn && state->goal == GOAL_TRIAL;
    state->goal = goal;
    state->reason = reason;
    state->behind = state->torn = false;
}

/* Firmware that passes the drive over gives no reason, but the drive may show one. */
static enum reason why_card_started(const struct world *world)
{
    enum access drive = world->disks[SIDE_DRIVE].access;
    if (world->fallback)
        return world->fallback;
    if (world->trial_is_spent)
        return REASON_NO_GOOD_BOOT;
    if (world->disks[SIDE_DRIVE].is_locked)
        return REASON_NOT_STARTED;
    return drive == ACCESS_ABSENT     ? REASON_DRIVE_MISSING
           : drive < ACCESS_READ_ONLY ? REASON_ROOT_BROKEN
                                      : REASON_NOT_STARTED;
}

static void boot_of_card(const struct world *world, struct state *state)
{
    enum phase phase = state_phase(state);
    enum reason reason = why_card_started(world);
    if (phase == PHASE_DRIVE) {
        state->reason = reason;
    } else if (phase == PHASE_CARD || !world->has_rebooted) {
        return;
    } else if (phase == PHASE_WAITING) {
        state->reason = state->reason ? state->reason : REASON_CATCH_UP_MISSED;
    } else if (state->expects_drive || world->trial_is_spent ||
               (world->fallback && world->fallback != REASON_CATCH_UP_MISSED)) {
        set_goal(state, GOAL_GIVEN_UP, reason);
    } else if (state->strategy.catches_up) {
        /* The drive was not tried, and the card is being written to again. */
        state->behind = true;
        state->reason = state->settled ? REASON_NOT_STARTED : REASON_INTERRUPTED;
    } else if (!state->settled) {
        set_goal(state, GOAL_GIVEN_UP, REASON_INTERRUPTED);
    }
}

static void confirm_drive(struct state *state)
{
    if (state_phase(state) != PHASE_TRIAL)
        return;
    set_goal(state, GOAL_DRIVE, REASON_NONE);
    state->proven = true;
    state->settled &= !strategy_is_one_shot(&state->strategy);
}

static struct state transition(const struct world *world, enum event event, const struct state *before)
{
    struct state state = *before;
    if (world->had_good_boot || (event == EVENT_BOOT && world->running == SIDE_DRIVE && world->boot_is_good))
        confirm_drive(&state);
    bool takes_catch_up = state.goal == GOAL_TRIAL || state.behind;
    if (event == EVENT_BOOT && world->running == SIDE_CARD)
        boot_of_card(world, &state);
    if (event == EVENT_CARD_UPDATED && state_phase(&state) == PHASE_DRIVE) {
        state.reason = REASON_NONE;
        state.diverged = state.torn = false;
    }
    state.left_torn &= event != EVENT_DRIVE_UPDATED;
    if (event == EVENT_GIVE_UP)
        set_goal(&state, GOAL_GIVEN_UP, REASON_INTERRUPTED);
    if (event == EVENT_ROLL_BACK || event == EVENT_BRING_DATA) {
        set_goal(&state, GOAL_ROLLED_BACK, REASON_NONE);
        state.behind = event == EVENT_BRING_DATA && state.goal == GOAL_ROLLED_BACK;
        state.torn = state.behind && before->torn && before->goal == GOAL_ROLLED_BACK;
    }
    if (event == EVENT_RETIRE && (state.goal != GOAL_ROLLED_BACK || state.behind))
        set_goal(&state, GOAL_RETIRED, REASON_NONE);
    if (event >= EVENT_CATCH_UP_BEGUN && takes_catch_up) {
        bool is_postponed = event == EVENT_CAUGHT_UP && world->is_hindered;
        state.behind = event != EVENT_CAUGHT_UP || is_postponed;
        state.torn = event == EVENT_CATCH_UP_BEGUN;
        state.reason = is_postponed && state.goal == GOAL_TRIAL ? REASON_POSTPONED : REASON_NONE;
        /* A card that goes on running needs another at its shutdown. */
        state.strategy.catches_up |= event == EVENT_CAUGHT_UP_FOR_NOW && world->running == SIDE_CARD;
    }
    state.sequence += state.goal != before->goal || state.behind != before->behind ||
                      state.torn != before->torn || state.left_torn != before->left_torn;
    if (state_destination(&state) != state_destination(before))
        state.settled = false;
    return state;
}

enum want {
    WANT_OFF,
    WANT_ON,
    WANT_EITHER,
};

static enum want on_or_off(bool on)
{
    return on ? WANT_ON : WANT_OFF;
}

static enum want on_or_either(bool on)
{
    return on ? WANT_ON : WANT_EITHER;
}

static enum want wanted(const struct world *world, const struct state *state, enum effect effect)
{
    const struct boot_strategy *strategy = &state->strategy;
    enum phase phase = state_phase(state);
    bool is_leaving = phase >= PHASE_TRIAL, has_trial = strategy->trial != TRIAL_NONE;
    bool is_lasting = phase == PHASE_DRIVE || (phase == PHASE_TRIAL && !strategy_is_one_shot(strategy));
    bool is_one_shot = phase == PHASE_TRIAL && strategy_is_one_shot(strategy);
    if (!strategy_has_effect(strategy, effect))
        return WANT_EITHER;
    switch (effect) {
    case EFFECT_CARD_MODULES:
        /* On trial, the drive's own kernel may fall back to the card's root too. */
        return on_or_either(strategy->card_starts_drive || (phase == PHASE_TRIAL && has_trial));
    case EFFECT_DRIVE_UNITS:
        return WANT_ON;
    case EFFECT_CARD_UNITS:
        /* An old drive needs them for its next boot, which makes it the boot disk's partner again. */
        return state->goal == GOAL_RETIRED
                   ? WANT_EITHER
                   : on_or_off(state->goal != GOAL_ROLLED_BACK || state->behind || world->has_boot_disk);
    case EFFECT_SHARED_BOOT:
        return on_or_either(strategy->root_only && is_leaving);
    case EFFECT_TRIAL_GATE:
        return on_or_off(phase == PHASE_TRIAL && has_trial);
    case EFFECT_BEHIND_GATE:
        return on_or_off(phase == PHASE_WAITING);
    case EFFECT_HIDDEN_FOR_NOW:
        if (is_leaving)
            return strategy->hides_drive ? WANT_EITHER : WANT_OFF;
        return on_or_either(world->precedence != CARD_FIRST);
    case EFFECT_DRIVE_TRIAL_FILES:
        return on_or_off(state->goal == GOAL_TRIAL && has_trial &&
                         (!strategy->root_only || strategy->drive_may_win));
    case EFFECT_CARD_KERNEL:
        return on_or_either(phase == PHASE_DRIVE && strategy->card_starts_drive);
    case EFFECT_DRIVE_MODULES:
        return on_or_either(is_leaving && (strategy->card_starts_drive ||
                                           (is_one_shot && strategy->trial != TRIAL_ONE_SHOT_ORDER)));
    case EFFECT_CARD_FALLBACK:
        return on_or_off(is_lasting && strategy->card_starts_drive && has_trial);
    case EFFECT_REDIRECT:
        return on_or_off(is_lasting && strategy->card_starts_drive);
    case EFFECT_HIDDEN:
        return on_or_either(is_leaving && strategy->hides_drive);
    case EFFECT_ORDER:
        return on_or_off(is_lasting && strategy->sets_order);
    case EFFECT_CARD_TRIAL_FILES:
        return on_or_off(is_one_shot);
    case EFFECT_ONE_SHOT:
        /* A drive that is out of reach may have missed the modules of a new kernel. */
        if (world->disks[SIDE_DRIVE].access < ACCESS_WRITABLE || world->is_hindered)
            return WANT_OFF;
        return is_one_shot && world->running != SIDE_CARD ? WANT_EITHER : on_or_off(is_one_shot);
    default:
        return WANT_EITHER;
    }
}

/* These decide which disk starts. The others make that safe, so these wait for them. */
static bool steers(enum effect effect)
{
    return effect == EFFECT_HIDDEN_FOR_NOW || effect == EFFECT_CARD_KERNEL || effect >= EFFECT_REDIRECT;
}

struct planner {
    struct world world; /* as the steps so far leave it */
    struct merged merged;
    enum event event;
    bool is_stalled;     /* a step that later ones rely on is out of reach */
    bool route_is_short; /* a step that steers is */
    struct decision *decision;
};

static bool may_write(const struct planner *planner, enum side side)
{
    enum event event = planner->event;
    bool is_asked = event == EVENT_EQUIP || event == EVENT_START || event == EVENT_ROLL_BACK ||
                    event == EVENT_RETIRE || event == EVENT_BRING_DATA;
    if (planner->world.disks[side].is_failing)
        return false;

    return planner->world.disks[side].access == ACCESS_WRITABLE &&
           (planner->merged.is_ours[side] || (is_asked && !planner->merged.is_superseded));
}

static bool is_within_reach(const struct planner *planner, enum effect effect, enum want want)
{
    const struct world *world = &planner->world;
    const struct observed_disk *card = &world->disks[SIDE_CARD], *drive = &world->disks[SIDE_DRIVE];
    bool is_leaving = state_destination(&planner->decision->intention) == SIDE_DRIVE;
    bool drive_is_usable = drive->access >= ACCESS_READ_ONLY && !planner->merged.is_superseded;
    enum side side = effect_side(effect);
    if (planner->event == EVENT_EQUIP)
        return (side == SIDE_DRIVE || effect == EFFECT_CARD_UNITS) && !steers(effect) &&
               may_write(planner, side);
    if (effect == EFFECT_CARD_MODULES)
        return may_write(planner, SIDE_CARD);
    if (effect == EFFECT_ONE_SHOT && want == WANT_OFF)
        return !world->firmware_failed;
    if (steers(effect) && planner->is_stalled)
        return false;
    /* A drive is hidden only beside a card that can start instead. */
    if ((effect == EFFECT_HIDDEN_FOR_NOW || effect == EFFECT_HIDDEN) && want == WANT_ON)
        return card->access >= ACCESS_READ_ONLY && !card->is_failing &&
               (may_write(planner, SIDE_DRIVE) ||
                (drive->access == ACCESS_NO_SYSTEM && !drive->is_failing && !is_leaving));
    if (side != SIDE_DRIVE && is_leaving && !drive_is_usable && effect != EFFECT_CARD_UNITS)
        return false;
    if (side != SIDE_NEITHER)
        return may_write(planner, side);
    if (world->firmware_failed || (planner->merged.is_superseded && world->anchor == SIDE_DRIVE))
        return false;
    /* An order is staged on the disk that the firmware reads first. */
    return effect == EFFECT_ONE_SHOT || may_write(planner, SIDE_CARD) ||
           (card->access == ACCESS_ABSENT && is_leaving && may_write(planner, SIDE_DRIVE));
}

static void add_step(struct planner *planner, struct action_step step)
{
    planner->decision->items[planner->decision->count++] = step;
    world_advance(&planner->world, planner->decision, &step);
}

static void leave_undone(struct planner *planner, enum effect effect, enum want want)
{
    const struct state *state = &planner->decision->intention;
    enum side side = effect_side(effect);
    bool is_unknown = planner->world.effects[effect] == PRESENCE_UNKNOWN;
    bool is_absent = side != SIDE_NEITHER && planner->world.disks[side].access == ACCESS_ABSENT;
    bool is_leaving = state_destination(state) == SIDE_DRIVE;
    if (effect == EFFECT_CARD_MODULES)
        return;
    planner->decision->is_left_undone[side] |= want == WANT_ON || !is_unknown;
    /* Nothing on a drive that is out of reach may keep the board from its card. */
    planner->is_stalled |= !is_absent && (is_leaving || (side == SIDE_CARD && steers(effect)));
    if (steers(effect) && (want == WANT_ON || !is_leaving || effect == EFFECT_HIDDEN_FOR_NOW))
        planner->route_is_short |= !is_unknown || (!state->settled && (want == WANT_ON || side == SIDE_CARD));
}

static void consider(struct planner *planner, enum effect effect)
{
    enum want want = wanted(&planner->world, &planner->decision->intention, effect);
    enum presence presence = planner->world.effects[effect];
    if (want == WANT_EITHER || presence == PRESENCE_MOOT ||
        presence == (want == WANT_ON ? PRESENCE_PRESENT : PRESENCE_ABSENT))
        return;
    if (presence == PRESENCE_UNKNOWN || !is_within_reach(planner, effect, want))
        leave_undone(planner, effect, want);
    else
        add_step(planner,
                 (struct action_step){want == WANT_ON ? ACTION_APPLY : ACTION_REVERT, effect, 0, false});
}

/* The drive is the first to tell of its good boot, and of a new migration between the same two disks. */
static void add_saves(struct planner *planner, bool is_last)
{
    const struct state *state = is_last ? &planner->decision->outcome : &planner->decision->intention;
    enum side side = (planner->event == EVENT_BOOT && planner->world.running == SIDE_DRIVE) ||
                             (planner->event == EVENT_START && planner->world.copies_are_of_one_pair)
                         ? SIDE_DRIVE
                         : SIDE_CARD;
    for (int turn = 0; turn < 2; turn++, side = other_side(side)) {
        const struct observed_disk *disk = &planner->world.disks[side];
        struct state copy = state_for(state, side);
        if (disk->status == COPY_GOOD && !disk->is_outdated && state_equal(&disk->copy, &copy))
            continue;
        if (may_write(planner, side))
            add_step(planner, (struct action_step){ACTION_SAVE, 0, side, is_last});
        else
            planner->decision->is_left_undone[side] = true;
    }
}

static void add_effects(struct planner *planner)
{
    bool is_forward =
        planner->event == EVENT_EQUIP || state_destination(&planner->decision->intention) == SIDE_DRIVE;
    for (enum effect i = EFFECT_CARD_MODULES + 1; i < EFFECT_COUNT; i++)
        consider(planner, is_forward ? i : EFFECT_COUNT - i);
}

static bool moves_route(const struct decision *decision)
{
    for (size_t i = 0; i < decision->count; i++)
        if (decision->items[i].action != ACTION_SAVE && steers(decision->items[i].effect))
            return true;
    return false;
}

static void conclude(struct planner *planner)
{
    const struct world *world = &planner->world;
    struct decision *decision = planner->decision;
    struct state *outcome = &decision->outcome;
    const struct boot_strategy *strategy = &outcome->strategy;
    bool drive_is_seen =
        world->disks[SIDE_DRIVE].access >= ACCESS_READ_ONLY && !planner->merged.is_superseded;
    *outcome = decision->intention;
    decision->next = route_of(world).side;
    if (planner->event != EVENT_EQUIP && (drive_is_seen || state_phase(outcome) <= PHASE_WAITING))
        outcome->settled = !planner->route_is_short;
    if (state_phase(outcome) != PHASE_TRIAL || !outcome->settled || world->is_hindered)
        outcome->expects_drive = false;
    else if (drive_is_seen && world->running != SIDE_DRIVE)
        outcome->expects_drive = !strategy->needs_manual_step &&
                                 (!strategy_is_one_shot(strategy) || route_of(world).why == ROUTE_ONE_SHOT);
    decision->card_stands_in = world->running == SIDE_CARD && state_phase(outcome) == PHASE_DRIVE;
    decision->should_reboot = planner->event == EVENT_BOOT && world->running == SIDE_DRIVE &&
                              !outcome->proven && decision->next == SIDE_CARD && moves_route(decision);
}

struct decision decide(const struct world *world, enum event event)
{
    struct decision decision = {0};
    struct planner planner = {.world = *world, .merged = merge(world), .event = event, .decision = &decision};
    decision.intention = transition(world, event, &planner.merged.state);
    decision.intention.expects_drive &= state_phase(&decision.intention) == PHASE_TRIAL;
    /* These go before the goal: a card that has been chosen can start, and one that has been left says so. */
    consider(&planner, EFFECT_CARD_MODULES);
    if (event == EVENT_EQUIP || event == EVENT_START)
        consider(&planner, EFFECT_CARD_UNITS);
    add_saves(&planner, false);
    add_effects(&planner);
    /* The table alone must not make the firmware start it. */
    if (event == EVENT_EQUIP && world->precedence != CARD_FIRST &&
        world->effects[EFFECT_HIDDEN_FOR_NOW] == PRESENCE_ABSENT && may_write(&planner, SIDE_DRIVE))
        add_step(&planner, (struct action_step){ACTION_APPLY, EFFECT_HIDDEN_FOR_NOW, 0, false});
    conclude(&planner);
    add_saves(&planner, true);
    return decision;
}
