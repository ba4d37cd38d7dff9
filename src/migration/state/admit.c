#include "bootshift/migration/admit.h"

objection_set objection_bit(enum objection objection)
{
    return 1u << objection;
}

static objection_set objection_if(bool holds, enum objection objection)
{
    return holds ? objection_bit(objection) : 0;
}

static bool is_mixture(const struct state *state, enum side side)
{
    return state->torn && catch_up_target(state) == side;
}

objection_set admit_migrate(const struct state *earlier)
{
    return objection_if(is_mixture(earlier, SIDE_CARD), OBJECTION_SOURCE_IS_MIXTURE);
}

objection_set admit_switch(const struct state *earlier, enum side running)
{
    /* A drive that is running has the owner's latest work, whatever else it holds. */
    if (running == SIDE_DRIVE)
        return admit_rollback(earlier);
    return admit_rollback(earlier) |
           objection_if(is_mixture(earlier, SIDE_DRIVE), OBJECTION_DRIVE_IS_MIXTURE) |
           objection_if(earlier->left_torn, OBJECTION_DRIVE_WAS_LEFT_A_MIXTURE);
}

objection_set admit_rollback(const struct state *state)
{
    return objection_if(is_mixture(state, SIDE_CARD), OBJECTION_CARD_IS_MIXTURE);
}

objection_set admit_rollback_with_data(const struct state *state)
{
    return objection_if(state->strategy.is_appliance, OBJECTION_APPLIANCE) |
           objection_if(state->goal == GOAL_RETIRED, OBJECTION_RETIRED) |
           objection_if(!state->proven, OBJECTION_DRIVE_UNUSED);
}

objection_set admit_catch_up(const struct state *state, bool is_adoption)
{
    if (state->strategy.is_appliance)
        return objection_bit(OBJECTION_APPLIANCE);
    if (state->behind)
        return 0;
    if (state->goal == GOAL_TRIAL)
        return objection_if(is_adoption, OBJECTION_ADOPTED);
    return objection_bit(state->goal == GOAL_DRIVE ? OBJECTION_DRIVE_TOOK_OVER : OBJECTION_BACK_ON_CARD);
}

objection_set admit_overwrite(const struct world *world, enum side target)
{
    struct merged merged = merge(world);
    return objection_if(merged.is_superseded, OBJECTION_SUPERSEDED) |
           objection_if(!merged.is_ours[SIDE_DRIVE] && target == SIDE_DRIVE, OBJECTION_DRIVE_HAS_NO_RECORD) |
           objection_if(world->running == target,
                        target == SIDE_CARD ? OBJECTION_RUNS_FROM_CARD : OBJECTION_RUNS_FROM_DRIVE);
}

/* Otherwise the card starts its own root already, and a refusal would protect nothing. */
bool return_needs_modules(const struct state *state)
{
    return state->strategy.card_starts_drive && state_phase(state) != PHASE_CARD;
}

bool switch_is_in_effect(const struct world *world)
{
    struct state state = merge(world).state;
    struct decision review = decide(world, EVENT_REVIEW);
    return !state.behind && !world->trial_is_spent && state.settled &&
           state_destination(&state) == SIDE_DRIVE && route_of(world).side == SIDE_DRIVE && !review.count &&
           !shortfall_of(world, &review);
}

enum side catch_up_target(const struct state *state)
{
    return state->goal == GOAL_ROLLED_BACK ? SIDE_CARD : SIDE_DRIVE;
}

enum side shutdown_target(const struct state *state, enum side running)
{
    return state->behind && running != catch_up_target(state) ? catch_up_target(state) : SIDE_NEITHER;
}

/* A switch that is half made goes back to waiting, and so does a target that is still whole. */
enum event event_after_failed_catch_up(const struct state *state, bool target_is_whole)
{
    return state->behind && !target_is_whole ? EVENT_REVIEW : EVENT_CAUGHT_UP_FOR_NOW;
}

enum side hand_over_winner(const struct world *world)
{
    struct merged merged = merge(world);
    const struct state *state = &merged.state;
    enum side winner = state_destination(state);
    if (!world->has_boot_disk || state->behind || world->disks[winner].access < ACCESS_READ_ONLY)
        return SIDE_NEITHER;
    /* The owner's word holds though the new drive is out of reach, wherever the boot disk alone decides. */
    if (state->goal == GOAL_ROLLED_BACK && !state->strategy.drive_may_win)
        return world->effects[EFFECT_REDIRECT] == PRESENCE_ABSENT ? winner : SIDE_NEITHER;
    bool has_ended = state->goal != GOAL_TRIAL && state->goal != GOAL_RETIRED;
    return has_ended && state->settled && !merged.is_superseded ? winner : SIDE_NEITHER;
}

bool disk_is_needed(const struct world *world, enum side side)
{
    struct merged merged = merge(world);
    const struct state state = merged.state;
    bool is_in_force = state_phase(&state) != PHASE_CARD;
    /* The boot disk starts the old drive until the lasting switch has been made. */
    if (side == SIDE_CARD && world->has_boot_disk && state.goal == GOAL_DRIVE)
        return !merged.is_superseded &&
               (!state.settled || world->effects[EFFECT_REDIRECT] == PRESENCE_ABSENT);
    if (side == SIDE_CARD && world->has_boot_disk)
        return state.goal != GOAL_RETIRED;
    /* Where the card is elsewhere, only root-only mode shows that a board is waiting for this drive. */
    if (side == SIDE_CARD || world->disks[SIDE_CARD].access == ACCESS_ABSENT)
        return is_in_force && state.strategy.root_only;
    return is_in_force || world->effects[EFFECT_REDIRECT] == PRESENCE_PRESENT;
}

bool erasure_needs_comparison(const struct world *world, enum side side, bool can_be_undone)
{
    struct state state = merge(world).state;
    if (side == SIDE_CARD)
        return state_phase(&state) == PHASE_DRIVE || world->running == SIDE_DRIVE;
    /* Rolling back and wiping, with a backup to restore, is how a drive is benchmarked again. */
    return !can_be_undone || state.goal < GOAL_ROLLED_BACK || state.behind;
}

/* Comparing walks the whole of the other disk, so it is done only with a reason. */
bool boot_needs_comparison(const struct state *state, enum side running, bool has_clue)
{
    if (running == SIDE_CARD)
        return state->goal == GOAL_GIVEN_UP;
    return state->goal == GOAL_DRIVE && (has_clue || state->reason || state->diverged);
}
