#include "migration/trial/kinds.h"

#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"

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

struct loader_facts loader_facts_of(const struct boot_chain *loader)
{
    return (struct loader_facts){.can_tryboot = chain_can_tryboot(loader),
                                 .resets_by_arguments = chain_resets_by_arguments(loader),
                                 .can_fall_back = chain_can_fall_back(loader),
                                 .can_switch_early = chain_can_switch_early(loader),
                                 .names_root = chain_loader_names_root(loader),
                                 .keeps_own_boot = chain_would_keep_own_boot(loader)};
}
