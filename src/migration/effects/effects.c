#include "migration/effects/effects.h"

static const struct effect_kind *const kinds[EFFECT_COUNT] = {
    [EFFECT_CARD_MODULES] = &effect_card_modules,
    [EFFECT_DRIVE_UNITS] = &effect_drive_units,
    [EFFECT_CARD_UNITS] = &effect_card_units,
    [EFFECT_SHARED_BOOT] = &effect_shared_boot,
    [EFFECT_TRIAL_GATE] = &effect_trial_gate,
    [EFFECT_BEHIND_GATE] = &effect_behind_gate,
    [EFFECT_HIDDEN_FOR_NOW] = &effect_hidden_for_now,
    [EFFECT_DRIVE_TRIAL_FILES] = &effect_drive_trial_files,
    [EFFECT_CARD_KERNEL] = &effect_card_kernel,
    [EFFECT_DRIVE_MODULES] = &effect_drive_modules,
    [EFFECT_CARD_FALLBACK] = &effect_card_fallback,
    [EFFECT_REDIRECT] = &effect_redirect,
    [EFFECT_HIDDEN] = &effect_hidden,
    [EFFECT_ORDER] = &effect_order,
    [EFFECT_CARD_TRIAL_FILES] = &effect_card_trial_files,
    [EFFECT_ONE_SHOT] = &effect_one_shot,
};

const struct effect_kind *effect_kind(enum effect effect)
{
    return kinds[effect];
}

static bool can_check(struct pair *pair, enum effect effect)
{
    enum side side = effect_side(effect);
    enum access access = pair->facts.world.disks[side].access;
    if (side == SIDE_CARD)
        return access >= ACCESS_READ_ONLY && pair_loader(pair)->chain.has_system;
    return side == SIDE_NEITHER ||
           access >= (effect == EFFECT_HIDDEN_FOR_NOW ? ACCESS_NO_SYSTEM : ACCESS_READ_ONLY);
}

void effects_observe(struct pair *pair)
{
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        pair->facts.world.effects[effect] = !strategy_has_effect(&pair->facts.record.state.strategy, effect)
                                                ? PRESENCE_MOOT
                                            : can_check(pair, effect) ? kinds[effect]->check(pair)
                                                                      : PRESENCE_UNKNOWN;
}
