/* A new migration in words and in JSON. */
#include "bootshift/migration/apply.h"
#include "bootshift/migration/start.h"
#include "migration/trial/kinds.h"

/* The state machine says what will be done, from a world in which nothing has been done yet. */
static void describe_steps(struct pair *pair, struct strings *lines)
{
    const struct boot_strategy *strategy = &pair->facts.record.state.strategy;
    AUTO(strings_free) struct strings later = {0};
    struct world world = {.anchor = SIDE_CARD, .running = SIDE_CARD, .boot_is_good = true};
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        world.effects[effect] =
            pair->facts.world.effects[effect] ? pair->facts.world.effects[effect] : PRESENCE_ABSENT;
    world.disks[SIDE_DRIVE].access = ACCESS_WRITABLE;
    world.disks[SIDE_CARD] = (struct observed_disk){
        .access = ACCESS_WRITABLE, .status = COPY_GOOD, .copy = pair->facts.record.state};
    world.disks[SIDE_CARD].copy.behind = false;
    struct decision decision = decide(&world, EVENT_START);
    pair_describe(pair, &decision, lines);
    FOR_EACH (step, &decision)
        world_advance(&world, &decision, step);
    world.running = SIDE_DRIVE;
    decision = decide(&world, EVENT_BOOT);
    if (strategy_is_one_shot(strategy))
        pair_describe(pair, &decision, &later);
    FOR_EACH (line, &later)
        strings_format(lines, "After the first good boot, %s", *line);
    if (strategy->needs_manual_step)
        strings_add(
            lines,
            reword_boot("The card's boot files and the firmware stay as they are; the last step is yours."));
    else if (!strategy->card_starts_drive && !strategy->sets_order)
        strings_add(lines, reword("The firmware already tries the drive first."));
}

void start_describe(struct pair *pair, struct strings *lines)
{
    const struct state *state = &pair->facts.record.state;
    const char *promise = trial_kind(state->strategy.trial)->promise;
    describe_steps(pair, lines);
    if (state->proven)
        strings_add(lines, reword("The drive has had its good boot already, so there is no trial."));
    else if (promise)
        strings_add(lines, reword(promise));
    else
        strings_format(
            lines, "No trial boot is possible: %s. If the board does not come up, %s.",
            pair->plan.no_trial_because,
            state->strategy.card_starts_drive
                ? reword("put the card into another computer and run 'bootshift rollback --from CARD'")
                : reword("unplug the drive and start it from the card"));
    strings_add(
        lines,
        pair->facts.record.falls_back_to_ssh
            ? reword("If the drive ever fails to start later on, the card comes up with the network and "
                     "SSH alone (--fallback ssh-only).")
            : reword("If the drive ever fails to start later on, the card runs all of its services, on "
                     "its old data (--fallback normal)."));
    FOR_EACH (step, firmware_change_by_hand(pair->plan.firmware))
        strings_add(lines, *step);
    if (!state->strategy.needs_manual_step)
        strings_format(lines, reword("The next boot%s starts the drive."),
                       state->behind ? " after the catch-up" : "");
}

void start_next_steps(const struct pair *pair, bool reboots, struct strings *lines)
{
    const struct state *state = &pair->facts.record.state;
    const struct boot_strategy *strategy = &state->strategy;
    const struct strings *by_hand = firmware_change_by_hand(pair->plan.firmware);
    if (state->behind && !strategy->catches_up)
        strings_add(lines, reword("Stop whatever writes to the card, and run 'sudo bootshift catch-up --from "
                                  "CARD'. That copies "
                                  "the latest changes and makes the switch."));
    if (strategy->needs_manual_step && !by_hand->count)
        strings_add(lines, reword("Shut the board down, take the card out and start it with the new drive "
                                  "alone: while both are "
                                  "in, the board may start either."));
    else if (!pair->facts.runs_here)
        strings_add(lines, reword("Start the board with both the card and the drive attached."));
    else if (!strategy->needs_manual_step && !reboots && pair->facts.world.running != SIDE_DRIVE)
        strings_format(lines, "%s: sudo reboot%s",
                       strategy->catches_up ? "Reboot whenever you like; nothing written until then is lost"
                                            : "Reboot now",
                       strategy_is_lost_with_power(strategy) && !state->proven
                           ? reword(" (a power-off would forget the trial, and start the card)")
                           : "");
    FOR_EACH (step, by_hand)
        strings_add(lines, *step);
    strings_add(lines,
                "Then 'bootshift verify' confirms the new root; 'bootshift rollback' is the way back.");
    if (strategy->root_only)
        strings_add(lines, reword_boot("The card must stay in: it holds the loader and the kernel."));
    else if (strategy->card_starts_drive && !pair->facts.runs_here)
        strings_add(
            lines,
            reword_boot(
                "Once the drive has proved itself, take the card out, or install bootshift on the board: "
                "without that, kernel upgrades do not reach the card, whose kernel is the one that starts."));
}

void start_json(const struct pair *pair, json_object *result)
{
    json_object *object = json_set_object(result, "switch");
    AUTO(strings_free) struct strings steps = {0};
    record_summary(&pair->facts.record, SIDE_NEITHER, object);
    json_set_string(object, "no_trial_because", pair->plan.no_trial_because);
    json_set_string(object, "firmware", firmware_change_summary(pair->plan.firmware));
    json_set_strings(object, "card_files", &pair->plan.card_files);
    start_next_steps(pair, false, &steps);
    json_set_strings(object, "next_steps", &steps);
}
