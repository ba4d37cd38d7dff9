/* What a step does to the world, and what a run has left undone. */
#include "bootshift/migration/state.h"

enum side step_side(const struct action_step *step)
{
    return step->action == ACTION_SAVE ? step->side : effect_side(step->effect);
}

void world_advance(struct world *world, const struct decision *decision, const struct action_step *step)
{
    enum presence *effects = world->effects;
    bool applies = step->action == ACTION_APPLY;
    if (step->action == ACTION_SAVE) {
        struct observed_disk *disk = &world->disks[step->side];
        disk->copy = state_for(step->is_last_save ? &decision->outcome : &decision->intention, step->side);
        disk->status = COPY_GOOD;
        disk->is_outdated = false;
        return;
    }
    /* Once the card has the drive's kernel, the drive has its modules. A step taken in doubt may copy
     * nothing. */
    if (step->effect == EFFECT_CARD_KERNEL)
        effects[EFFECT_DRIVE_MODULES] =
            effects[EFFECT_CARD_KERNEL] == PRESENCE_ABSENT ? PRESENCE_PRESENT : PRESENCE_PARTIAL;
    effects[step->effect] = applies ? PRESENCE_PRESENT : PRESENCE_ABSENT;
    if (step->effect == EFFECT_HIDDEN_FOR_NOW || step->effect == EFFECT_HIDDEN)
        effects[EFFECT_HIDDEN_FOR_NOW] = effects[EFFECT_HIDDEN] = effects[step->effect];
    /* The boot files of a hidden drive cannot be looked into. */
    if (step->effect == EFFECT_HIDDEN_FOR_NOW && !applies)
        effects[EFFECT_DRIVE_TRIAL_FILES] = effects[EFFECT_CARD_KERNEL] = PRESENCE_PARTIAL;
    if (step->effect == EFFECT_CARD_KERNEL)
        effects[EFFECT_CARD_FALLBACK] = effects[EFFECT_REDIRECT] = PRESENCE_PARTIAL;
    if (step->effect == EFFECT_ORDER && applies)
        world->precedence = DRIVE_FIRST;
    if (step->effect == EFFECT_ORDER && !applies && !world->order_is_stuck)
        world->precedence = decision->intention.strategy.drive_may_win ? EITHER_FIRST : CARD_FIRST;
}

void world_fail(struct world *world, const struct action_step *step)
{
    if (step_side(step) == SIDE_NEITHER)
        world->firmware_failed = true;
    else
        world->disks[step_side(step)].is_failing = true;
}

enum shortfall shortfall_of(const struct world *world, const struct decision *decision)
{
    bool needs_drive = state_phase(&decision->outcome) != PHASE_CARD;
    if (decision->is_left_undone[SIDE_CARD])
        return SHORTFALL_CARD;
    if (needs_drive && decision->is_left_undone[SIDE_DRIVE])
        return SHORTFALL_DRIVE;
    if (world->firmware_failed)
        return SHORTFALL_FIRMWARE;
    return needs_drive && !decision->outcome.settled ? SHORTFALL_SWITCH : SHORTFALL_NONE;
}
