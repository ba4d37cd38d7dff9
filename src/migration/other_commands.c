#include "bootshift/migration/other_commands.h"

#include "bootshift/migration/admit.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/stranded.h"
#include "bootshift/migration/verify.h"

#include <string.h>

#define SAFE_ORDER                                                                                           \
    "The safe order is: bootshift rollback, with --with-data to keep what was written on the drive; "        \
    "reboot; and then this."

/* By the disk's own record or, where it has lost that, by the running system's. Returns the disk's side. */
static int open_pair_of(struct pair *pair, const struct medium *disk, const struct table *table)
{
    AUTO(record_free) struct record running = {0};
    if (disk->fd < 0 || !table->count)
        return SIDE_NEITHER;
    int found = pair_open(pair, disk->path);
    if (found > 0)
        return (int)pair->facts.world.anchor;
    struct error cause = *error_last();
    bool is_damaged = found == ERROR_NO_PROGRAM || found == ERROR_BAD_RECORD;
    if (running_record(pair->request.settings, &running) > 0 && record_side_of(&running, table)) {
        TRY(pair_open_record(pair, &running));
        return (int)record_side_of(&running, table);
    }
    return is_damaged
               ? refuse("it cannot be told whether a board still needs %s: %s", disk->path, cause.cause)
               : SIDE_NEITHER;
}

/* Without it, a board that has always started by itself waits at its console. */
static bool holds_key(const struct pair *pair, enum side side)
{
    const struct record *record = &pair->facts.record;
    return side == SIDE_CARD && record->disks[SIDE_DRIVE].needs_card_key && record_encrypts(record) &&
           state_phase(&record->state) != PHASE_CARD;
}

static int check_unneeded(struct pair *pair, enum side side, const struct medium *disk,
                          const struct table *card_in_hand)
{
    const struct system_disk *card = pair_loader(pair);
    if (side == SIDE_DRIVE && card_in_hand && record_side_of(&pair->facts.record, card_in_hand) == SIDE_CARD)
        return 0;
    if (!disk_is_needed(&pair->facts.world, side))
        return holds_key(pair, side)
                   ? refuse(reword("%s holds the key that unlocks the drive at each start"), disk->path)
                   : 0;
    if (side == SIDE_CARD && pair->facts.record.boot_disk.id[0])
        return refuse("%s is what the board starts or falls back to, until the new drive has had a good boot",
                      disk->path);
    if (side == SIDE_CARD)
        return refuse("%s holds the loader and the kernel of %s", disk->path,
                      pair->facts.world.running == SIDE_DRIVE ? "the running system"
                                                              : reword("the drive to which it was migrated"));
    if (!card->medium)
        return refuse(reword_boot("%s is the root that a card, which is not attached here, starts"),
                      disk->path);
    return refuse("%s still leads to %s, to which %s was migrated",
                  pair->facts.record.state.strategy.card_starts_drive
                      ? reword_boot("the card's boot configuration")
                      : "the boot order",
                  disk->path, card->medium->path);
}

static int check_not_locked(const struct pair *pair, enum side side)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    if (!pair->facts.world.disks[side].is_locked)
        return 0;
    return guard(pair->request.settings->allowed, GUARD_NEWER_TARGET,
                 with_remedy(refuse("%s is locked, and may hold files that the %s lacks", disk->medium->path,
                                    side_title(other_side(side))),
                             "'sudo bootshift diff %s' asks for its passphrase, and lists them.",
                             disk->medium->path));
}

static int check_nothing_is_stranded(struct pair *pair, enum side side, const struct medium *disk,
                                     bool can_be_undone)
{
    const struct record *record = &pair->facts.record;
    /* Its owner was told that the card has its data, but not all that a drive can hold has a place there. */
    bool was_brought_back = side == SIDE_DRIVE && record->last_catch_up.target == SIDE_CARD;
    if (!was_brought_back && !erasure_needs_comparison(&pair->facts.world, side, can_be_undone))
        return 0;
    if (!pair->facts.disks[side].chain.has_system)
        return check_not_locked(pair, side);
    bool can_compare = pair->facts.disks[other_side(side)].chain.has_system;
    if (can_compare)
        TRY(stranded_admit(pair, side, SYNC_REPLACE));
    if (side == SIDE_DRIVE || !(can_compare ? pair->facts.disks[side].hides_journal
                                            : record->card_restarted || record->state.reason))
        return 0;
    return guard(
        pair->request.settings->allowed, GUARD_NEWER_TARGET,
        with_remedy(
            refuse(reword("%s has been used since the move, and may hold files that the drive lacks"),
                   disk->path),
            can_compare
                ? "Mount and unmount %s once, so that the two can be compared."
                : reword(
                      "Run 'sudo bootshift diff %s' on the board, or attach the drive that it was moved to."),
            disk->path));
}

int migration_check_unneeded(const struct settings *settings, const struct medium *disk,
                             const struct table *table, const struct table *card_in_hand)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    int side = open_pair_of(pair, disk, table);
    int status = side > 0 ? check_unneeded(pair, (enum side)side, disk, card_in_hand) : side;
    return guard(settings->allowed, GUARD_STILL_NEEDED, with_remedy(status, SAFE_ORDER));
}

int migration_check_files(const struct settings *settings, const struct medium *disk,
                          const struct table *table, bool can_be_undone)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    int side = open_pair_of(pair, disk, table);
    return side > 0 ? check_nothing_is_stranded(pair, (enum side)side, disk, can_be_undone) : 0;
}

int migration_forget_erased(const struct settings *settings, const struct table *table, struct notes *notes)
{
    AUTO(running_system_free) struct running_system system = {.settings = settings};
    AUTO(notes_free) struct notes unused = {0};
    if (verify_running(&system, &unused) < 0 || !system.side ||
        !record_has_stranded(&system.record, system.side) ||
        record_side_of(&system.record, table) != other_side(system.side))
        return 0;
    return verify_dismiss(&system, notes);
}

void migration_note_erasure(const struct settings *settings, const struct medium *disk,
                            const struct table *table, struct notes *notes)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    int side = open_pair_of(pair, disk, table);
    if (side == SIDE_CARD && record_encrypts(&pair->facts.record) && !table->kept_count)
        note_set_remedy(note_add(notes, NOTE_WARNING, "plaintext-left",
                                 "The old data on %s is UNENCRYPTED, and can be recovered until it is "
                                 "overwritten.",
                                 disk->path),
                        "To erase the whole disk for good, run: sudo shred -n 1 %s", disk->path);
    if (side <= 0 || !(settings->allowed & GUARD_BIT(GUARD_STILL_NEEDED)))
        return;
    if (!disk_is_needed(&pair->facts.world, (enum side)side)) {
        if (holds_key(pair, (enum side)side))
            note_add(notes, NOTE_WARNING, "next-boot-changes",
                     "Without %s, the board waits for the passphrase on its console.", disk->path);
        return;
    }
    const struct world *world = &pair->facts.world;
    bool is_stranded = side == SIDE_CARD || (world->effects[EFFECT_REDIRECT] == PRESENCE_PRESENT &&
                                             world->effects[EFFECT_CARD_FALLBACK] != PRESENCE_PRESENT);
    note_add(notes, NOTE_WARNING, "next-boot-changes", "Without %s, the board %s.", disk->path,
             is_stranded ? "does not start" : reword("starts the card, with its older data"));
}

void migration_note_order(const struct settings *settings, const char *order, struct notes *notes)
{
    AUTO(record_free) struct record record = {0};
    if (running_record(settings, &record) <= 0 || !running_side(&record) ||
        record.state.strategy.card_starts_drive)
        return;
    const char *drive = strstr(order, bus_name(record.disks[SIDE_DRIVE].bus)), *card = strstr(order, "sd");
    enum side first = drive && (!card || drive < card) ? SIDE_DRIVE : SIDE_CARD;
    bool is_goal = first == state_destination(&record.state);
    note_add(notes, is_goal ? NOTE_INFO : NOTE_WARNING, "next-boot-changes",
             "With this order the %s starts%s.", side_title(first),
             is_goal ? "" : ", which is not the disk that the migration has chosen, and may hold older data");
}

static void check_card(struct pair *pair, struct notes *notes)
{
    const char *drive = pair->facts.disks[SIDE_DRIVE].medium->path;
    const struct system_disk *card = pair_loader(pair);
    const struct state *state = &pair->facts.record.state;
    bool is_to_come = state_phase(state) == PHASE_WAITING ||
                      (state_phase(state) == PHASE_TRIAL && strategy_is_one_shot(&state->strategy));
    if (!card->chain.has_system)
        note_add(notes, NOTE_WARNING, "card-unchecked",
                 reword_boot("%s boots through a card that is not attached."), drive);
    else if (pair->facts.world.effects[EFFECT_REDIRECT] == PRESENCE_PRESENT || is_to_come)
        note_add(notes, NOTE_INFO, "boots-through-card", reword_boot("%s boots through the card, %s."), drive,
                 card->medium->path);
    else
        note_set_remedy(
            note_add(notes, NOTE_FAULT, "card-leads-elsewhere",
                     reword_boot("%s boots only through the card %s, whose boot files do not name it."),
                     drive, card->medium->path),
            "Run: sudo bootshift switch %s", drive);
}

int migration_check_disk(const struct settings *settings, const char *name, struct disk_role *out,
                         struct notes *notes)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    *out = (struct disk_role){0};
    /* Whatever keeps the disk from being read is the caller's own finding. */
    if (pair_open(pair, name) <= 0)
        return 0;
    enum side side = pair->facts.world.anchor;
    const struct state *state = &pair->facts.record.state;
    out->root = pair->facts.record.disks[side].root;
    out->instant = pair->facts.record.disks[side].instant;
    out->is_waiting = side == SIDE_DRIVE && state_phase(state) == PHASE_WAITING;
    if (state->torn && side == (state->goal == GOAL_TRIAL ? SIDE_DRIVE : SIDE_CARD))
        note_set_remedy(
            note_add(notes, NOTE_FAULT, "unfinished", "%s holds a catch-up that was cut short.", name),
            "Run 'bootshift catch-up', or shut the board down.");
    if (side == SIDE_DRIVE && state->strategy.root_only)
        check_card(pair, notes);
    return 0;
}
