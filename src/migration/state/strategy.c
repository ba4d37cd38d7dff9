#include "bootshift/migration/strategy.h"

/* The lasting order must still lead to the card. */
bool one_shot_would_serve(const struct strategy_facts *facts)
{
    if (!facts->runs_from_card || facts->preference == PREFERS_DRIVE)
        return false;
    if (facts->card_is_a_drive)
        return facts->has_boot_disk && facts->root_only;
    return facts->root_only || facts->changes_order;
}

bool trial_suits_loader(enum trial trial, const struct loader_facts *loader)
{
    switch (trial) {
    case TRIAL_TRYBOOT:
        /* An initramfs that would wait at a shell for ever is better given the fallback. */
        return loader->can_tryboot && (loader->resets_by_arguments || !loader->can_fall_back);
    case TRIAL_INITRAMFS:
        return loader->can_fall_back;
    case TRIAL_EARLY_SWITCH:
        return loader->can_switch_early;
    default:
        return true;
    }
}

static enum trial choose_trial(const struct strategy_facts *facts)
{
    bool firmware_has_one_shot = facts->offers_tryboot || facts->offers_one_shot_order;
    bool tries_once = one_shot_would_serve(facts) && !(firmware_has_one_shot && facts->has_staged_update);
    if (!facts->has_systemd)
        return TRIAL_NONE;
    if (tries_once && facts->offers_one_shot_order && !facts->root_only && !facts->order_reveals_drive)
        return TRIAL_ONE_SHOT_ORDER;
    if (tries_once && facts->offers_tryboot && trial_suits_loader(TRIAL_TRYBOOT, &facts->loader))
        return TRIAL_TRYBOOT;
    if (trial_suits_loader(TRIAL_INITRAMFS, &facts->loader))
        return TRIAL_INITRAMFS;
    if (tries_once && !facts->has_boot_disk && trial_suits_loader(TRIAL_EARLY_SWITCH, &facts->loader))
        return TRIAL_EARLY_SWITCH;
    return TRIAL_NONE;
}

struct boot_strategy choose_strategy(const struct strategy_facts *facts)
{
    struct boot_strategy strategy = {
        .trial = choose_trial(facts), .root_only = facts->root_only, .is_appliance = facts->is_appliance};
    /* Between two drives the firmware's choice is not known, whatever it thinks of cards. */
    enum preference preference =
        facts->card_is_a_drive && !facts->has_boot_disk ? PREFERS_UNKNOWN : facts->preference;
    bool card_may_win = preference == PREFERS_CARD || preference == PREFERS_UNKNOWN;
    bool order_is_left = preference == PREFERS_BY_ORDER && !facts->changes_order && facts->order_needs_owner;
    bool card_has_kernel = facts->root_only || facts->has_boot_disk;
    strategy.drive_may_win = preference == PREFERS_DRIVE || preference == PREFERS_UNKNOWN;
    strategy.sets_order = facts->changes_order || facts->inherits_order ||
                          (facts->retires_order && !card_has_kernel && !facts->order_needs_owner);
    /* In full mode the card must still boot alone, so it may name the drive only with the fallback. */
    strategy.card_starts_drive =
        card_has_kernel || (card_may_win && strategy.trial == TRIAL_INITRAMFS && facts->loader.names_root);
    strategy.needs_manual_step = !strategy.card_starts_drive && (card_may_win || order_is_left);
    /* A drive that starts by itself has a frozen kernel, unless u-boot-menu keeps that current, and goes
     * around a one-shot trial. */
    bool is_unfit_to_start = !facts->loader.keeps_own_boot || strategy_is_one_shot(&strategy);
    strategy.hides_drive = facts->root_only &&
                           (facts->preference == PREFERS_DRIVE ||
                            (preference == PREFERS_UNKNOWN && !facts->board_is_generic && is_unfit_to_start));
    return strategy;
}
