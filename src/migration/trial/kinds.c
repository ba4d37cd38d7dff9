#include "migration/trial/kinds.h"

static const struct trial_kind *const kinds[TRIAL_COUNT] = {
    [TRIAL_NONE] = &trial_none,
    [TRIAL_INITRAMFS] = &trial_initramfs,
    [TRIAL_TRYBOOT] = &trial_tryboot,
    [TRIAL_ONE_SHOT_ORDER] = &trial_one_shot_order,
    [TRIAL_EARLY_SWITCH] = &trial_early_switch,
};

const struct trial_kind *trial_kind(enum trial trial)
{
    return kinds[trial];
}

enum trial trial_choose(struct pair *pair, unsigned one_shots)
{
    static const enum trial best_first[] = {TRIAL_ONE_SHOT_ORDER, TRIAL_TRYBOOT, TRIAL_INITRAMFS,
                                            TRIAL_EARLY_SWITCH};
    for (size_t i = 0; i < COUNT_OF(best_first); i++)
        if (kinds[best_first[i]]->is_possible(pair, one_shots))
            return best_first[i];
    return TRIAL_NONE;
}
