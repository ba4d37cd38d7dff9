/* The firmware's lasting boot order. */
#include "migration/effects/kind.h"
#include "migration/record/store.h"

#include <string.h>

static bool comes_before_card(const char *order, enum bus bus)
{
    const char *drive = strstr(order, bus_name(bus)), *card = strstr(order, "sd");
    return drive && (!card || drive < card);
}

static struct drive drive_of(const struct pair *pair)
{
    const struct medium *medium = pair->facts.disks[SIDE_DRIVE].medium;
    return medium ? medium->drive : (struct drive){.bus = pair->facts.record.disks[SIDE_DRIVE].bus};
}

/* Updates are staged on the card, unless that is out. */
static enum side staging_side(struct pair *pair)
{
    enum side side = pair->facts.disks[SIDE_CARD].medium ? SIDE_CARD : SIDE_DRIVE;
    pair->facts.board.boot_bus =
        pair->facts.disks[side].medium ? pair->facts.disks[side].medium->drive.bus : BUS_OTHER;
    return side;
}

/* Also sets what the world has on the firmware. */
static enum presence check(struct pair *pair)
{
    struct record *record = &pair->facts.record;
    struct world *world = &pair->facts.world;
    const struct boot_strategy *strategy = &record->state.strategy;
    const struct drive drive = drive_of(pair);
    if (!pair->facts.board.is_this_machine) {
        world->precedence = strategy->drive_may_win || record->firmware_undo ? EITHER_FIRST : CARD_FIRST;
        return record->firmware_undo ? PRESENCE_PRESENT : PRESENCE_MOOT;
    }
    struct firmware_state firmware;
    struct volume *boot = system_disk_boot(&pair->facts.disks[staging_side(pair)]);
    enum preference preference = firmware_preference(&pair->facts.board, &drive);
    firmware_read(&pair->facts.board, boot, &firmware);
    bool leads_now = preference == PREFERS_DRIVE;
    /* Only an SD card's update is run by the ROM. Any other is read only if its disk is the one that starts.
     */
    world->order_is_stuck |=
        leads_now && (pair->facts.board.profile.eeprom_locked || record->card_is_a_drive ||
                      record->disks[SIDE_CARD].bus == BUS_EMMC);
    bool leads = *firmware.staged_order && !world->order_is_stuck
                     ? comes_before_card(firmware.staged_order, board_bus(&pair->facts.board, &drive))
                     : leads_now;
    world->precedence = record->card_is_a_drive || preference == PREFERS_UNKNOWN ? EITHER_FIRST
                        : leads                                                  ? DRIVE_FIRST
                                                                                 : CARD_FIRST;
    if (record->state.goal == GOAL_DRIVE && record->firmware_undo && leads_now && !*firmware.staged_order &&
        !record->order_is_set)
        record->order_is_set = world->disks[SIDE_DRIVE].is_outdated = true;
    if (record->firmware_undo)
        return leads || record->order_is_set ? PRESENCE_PRESENT : PRESENCE_PARTIAL;
    return strategy->sets_order && !record->order_is_set ? PRESENCE_ABSENT : PRESENCE_MOOT;
}

static int set_order(struct pair *pair)
{
    AUTO(firmware_change_free) struct firmware_change *change = NULL;
    enum side side = staging_side(pair);
    struct volume *boot = system_disk_boot(&pair->facts.disks[side]);
    const struct drive drive = drive_of(pair);
    TRY(firmware_prepare(&pair->facts.board, &drive, BOOT_MODE_FULL, boot, &change));
    pair->outcome.has_unsaved[SIDE_CARD] = pair->outcome.has_unsaved[SIDE_DRIVE] = true;
    if (firmware_change_is_empty(change) && firmware_change_by_hand(change)->count &&
        pair->facts.world.precedence == CARD_FIRST)
        return fail("the boot order cannot be set from here. %s", firmware_change_by_hand(change)->items[0]);
    if (firmware_change_is_empty(change)) {
        pair->facts.record.order_is_set = true;
        return 0;
    }
    json_release(&pair->facts.record.firmware_undo);
    pair->facts.record.firmware_undo = firmware_change_undo(change);
    TRY(store_record(pair, side));
    return firmware_apply(change, boot);
}

static int restore_order(struct pair *pair)
{
    struct record *record = &pair->facts.record;
    struct volume *boot = system_disk_boot(&pair->facts.disks[staging_side(pair)]);
    if (!TRY(firmware_restore(&pair->facts.board, record->firmware_undo, boot, pair->request.notes))) {
        pair->facts.world.order_is_stuck = true;
        return 0;
    }
    json_release(&record->firmware_undo);
    record->order_is_set = false;
    pair->outcome.has_unsaved[SIDE_CARD] = pair->outcome.has_unsaved[SIDE_DRIVE] = true;
    return 0;
}

static void describe(struct pair *pair, bool applies, struct strings *lines)
{
    const char *summary = pair->plan.firmware ? firmware_change_summary(pair->plan.firmware) : NULL;
    if (applies)
        strings_format(lines, "bootshift will %s.",
                       summary ? summary : reword("put the drive first in the boot order"));
    else
        strings_add(lines, "Restore the boot order.");
}

const struct effect_kind effect_order = {"the boot order", false, check, set_order, restore_order, describe};
