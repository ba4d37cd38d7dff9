#include "bootshift/migration/state.h"

enum side other_side(enum side side)
{
    return side == SIDE_CARD ? SIDE_DRIVE : side == SIDE_DRIVE ? SIDE_CARD : SIDE_NEITHER;
}

bool strategy_is_one_shot(const struct boot_strategy *strategy)
{
    return strategy->trial == TRIAL_TRYBOOT || strategy->trial == TRIAL_ONE_SHOT_ORDER ||
           strategy->trial == TRIAL_EARLY_SWITCH;
}

bool strategy_is_lost_with_power(const struct boot_strategy *strategy)
{
    return strategy_is_one_shot(strategy) && strategy->trial != TRIAL_EARLY_SWITCH;
}

bool state_equal(const struct state *a, const struct state *b)
{
    return a->id == b->id && a->goal == b->goal && a->reason == b->reason && a->sequence == b->sequence &&
           a->proven == b->proven && a->behind == b->behind && a->torn == b->torn &&
           a->left_torn == b->left_torn && a->diverged == b->diverged && a->settled == b->settled &&
           a->expects_drive == b->expects_drive;
}

struct state state_for(const struct state *state, enum side side)
{
    struct state copy = *state;
    /* Why the old card once started is the card's own news. */
    if (side != SIDE_CARD && state_phase(state) == PHASE_DRIVE)
        copy.reason = REASON_NONE;
    return copy;
}

enum phase state_phase(const struct state *state)
{
    if (state->goal == GOAL_TRIAL)
        return state->behind ? PHASE_WAITING : PHASE_TRIAL;
    return state->goal == GOAL_DRIVE || (state->goal == GOAL_ROLLED_BACK && state->behind) ? PHASE_DRIVE
                                                                                           : PHASE_CARD;
}

enum side state_destination(const struct state *state)
{
    return state_phase(state) >= PHASE_TRIAL ? SIDE_DRIVE : SIDE_CARD;
}

enum side effect_side(enum effect effect)
{
    switch (effect) {
    case EFFECT_CARD_MODULES:
    case EFFECT_CARD_UNITS:
    case EFFECT_CARD_KERNEL:
    case EFFECT_CARD_FALLBACK:
    case EFFECT_REDIRECT:
    case EFFECT_CARD_TRIAL_FILES:
        return SIDE_CARD;
    case EFFECT_ORDER:
    case EFFECT_ONE_SHOT:
        return SIDE_NEITHER;
    default:
        return SIDE_DRIVE;
    }
}

bool strategy_has_effect(const struct boot_strategy *strategy, enum effect effect)
{
    return !strategy->is_appliance || effect == EFFECT_HIDDEN_FOR_NOW || effect == EFFECT_ORDER;
}
