/* What follows from the firmware and the boot files as they are. */
#include "bootshift/migration/state.h"

static bool has(const struct world *world, enum effect effect)
{
    return world->effects[effect] == PRESENCE_PRESENT;
}

static struct route card_files_route(const struct world *world)
{
    if (world->effects[EFFECT_REDIRECT] == PRESENCE_UNKNOWN)
        return (struct route){SIDE_NEITHER, ROUTE_UNKNOWN};
    if (has(world, EFFECT_REDIRECT))
        return (struct route){SIDE_DRIVE, ROUTE_CARD_FILES};
    return (struct route){SIDE_CARD, world->precedence == CARD_FIRST ? ROUTE_FIRMWARE : ROUTE_DRIVE_HIDDEN};
}

struct route route_of(const struct world *world)
{
    if (world->disks[SIDE_DRIVE].access == ACCESS_ABSENT)
        return (struct route){SIDE_CARD, ROUTE_ONLY_DISK};
    if (world->disks[SIDE_CARD].access == ACCESS_ABSENT)
        return (struct route){SIDE_DRIVE, ROUTE_ONLY_DISK};
    if (world->disks[SIDE_DRIVE].access < ACCESS_READ_ONLY)
        return (struct route){SIDE_NEITHER, ROUTE_UNKNOWN};
    const struct boot_strategy strategy = merge(world).state.strategy;
    if (has(world, EFFECT_ONE_SHOT) && !(world->will_power_off && strategy_is_lost_with_power(&strategy)))
        return (struct route){SIDE_DRIVE, ROUTE_ONE_SHOT};
    struct route by_card = card_files_route(world);
    if (world->precedence == CARD_FIRST || has(world, EFFECT_HIDDEN_FOR_NOW))
        return by_card;
    struct route by_drive = has(world, EFFECT_BEHIND_GATE) && has(world, EFFECT_DRIVE_TRIAL_FILES)
                                ? (struct route){SIDE_CARD, ROUTE_GATE}
                                : (struct route){SIDE_DRIVE, ROUTE_FIRMWARE};
    if (world->precedence == DRIVE_FIRST)
        return by_drive;
    return by_card.side == by_drive.side ? by_card : (struct route){SIDE_NEITHER, ROUTE_UNKNOWN};
}
