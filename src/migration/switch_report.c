/* A boot switch in words and in JSON. */
#include "migration/switch_state.h"

static void describe_trial(const struct boot_switch *self, struct strings *lines)
{
    const struct record *record = &self->record;
    if (record->trial == TRIAL_INITRAMFS)
        strings_add(lines, "The first boot is a trial: if the new root does not come up, the initramfs "
                           "returns to the card by itself.");
    else if (record->trial != TRIAL_NONE)
        strings_format(lines,
                       "The next boot is a trial, by the firmware's %s: if the new root does not come "
                       "up, the board returns to the card by itself.",
                       record->trial == TRIAL_TRYBOOT ? "tryboot" : "one-shot boot order");
    else
        strings_format(lines, "No trial boot is possible: %s. If the board does not come up, %s.",
                       self->no_trial_because,
                       record->card_starts_drive
                           ? "put the card into another computer and run 'bootshift rollback --from CARD'"
                           : "unplug the drive and start it from the card");
}

void switch_describe(const struct boot_switch *boot_switch, struct strings *lines)
{
    const struct record *record = &boot_switch->record;
    const char *order = firmware_change_summary(boot_switch->firmware);
    AUTO_FREE char *files = strings_join(&boot_switch->card_files, ", ");
    if (record->trial == TRIAL_TRYBOOT)
        strings_format(lines, "On the card, write %s for one boot of the new root.", files);
    else if (record->card_starts_drive)
        strings_format(lines, "On the card, change %s to start the new root.", files);
    if (record->trial == TRIAL_TRYBOOT && record->card_starts_drive)
        strings_add(lines, "After the first good boot, make the card's command line name the new root.");
    if (order)
        strings_format(lines, "%s, %s.",
                       record->trial >= TRIAL_TRYBOOT ? "After the first good boot" : "In the firmware",
                       order);
    else if (record->needs_hand)
        strings_add(lines,
                    "Leave the card's boot files and the firmware as they are; the last step is yours.");
    else if (!record->card_starts_drive)
        strings_add(lines, "The firmware already tries the drive first.");
    describe_trial(boot_switch, lines);
}

bool switch_takes_reboot(const struct boot_switch *boot_switch)
{
    return boot_switch->request.source_is_running && !boot_switch->record.needs_hand;
}

void switch_next_steps(const struct boot_switch *boot_switch, struct strings *lines)
{
    const struct record *record = &boot_switch->record;
    const struct strings *by_hand = firmware_change_by_hand(boot_switch->firmware);
    if (record->needs_hand && !by_hand->count)
        strings_add(lines, "Shut the board down, take the card out and start it with the drive alone: while "
                           "the card is in, the board may start that.");
    else if (!boot_switch->request.source_is_running)
        strings_add(lines, "Start the board with both the card and the drive attached.");
    else if (!record->needs_hand)
        strings_format(lines, "Reboot now: sudo reboot%s",
                       record->trial >= TRIAL_TRYBOOT
                           ? " (a power cycle would lose the trial, and start the card)"
                           : "");
    FOR_EACH (step, by_hand)
        strings_add(lines, *step);
    strings_add(lines,
                "Then 'bootshift verify' confirms the new root; 'bootshift rollback' is the way back.");
    if (record->mode == BOOT_MODE_ROOT_ONLY)
        strings_add(lines, "The card must stay in: it holds the loader and the kernel.");
    else if (record->card_starts_drive)
        strings_add(lines, "Once the drive has proved itself, take the card out: while it is in, the board "
                           "starts the card's kernel and misses upgrades.");
}

void switch_json(const struct boot_switch *boot_switch, json_object *result)
{
    json_object *object = json_set_object(result, "switch");
    AUTO(strings_free) struct strings steps = {0};
    record_summary(&boot_switch->record, object);
    json_set_string(object, "no_trial_because", boot_switch->no_trial_because);
    json_set_string(object, "firmware", firmware_change_summary(boot_switch->firmware));
    json_set_strings(object, "card_files", &boot_switch->card_files);
    switch_next_steps(boot_switch, &steps);
    json_set_strings(object, "next_steps", &steps);
}
