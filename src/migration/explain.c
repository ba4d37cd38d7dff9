#include "bootshift/migration/explain.h"

#include "bootshift/base/units.h"

#include <inttypes.h>

static const char *const reasons[REASON_COUNT] = {
    [REASON_NONE] = "the board did not start from the drive",
    [REASON_DRIVE_MISSING] = "the drive did not appear",
    [REASON_ROOT_BROKEN] = "the new root could not be mounted or started",
    [REASON_NO_GOOD_BOOT] = "the new root did not finish starting",
    [REASON_KERNEL_OUTDATED] = "the drive has no modules for the card's kernel",
    [REASON_NOT_STARTED] = "the board did not start from the drive",
    [REASON_INTERRUPTED] = "the migration was cut short",
    [REASON_CATCH_UP_MISSED] = "the catch-up at shutdown did not finish",
    [REASON_POSTPONED] = "the move had to wait",
    [REASON_NOT_UNLOCKED] = "nobody unlocked the drive",
};

static const char *advice_for(const struct state *state)
{
    if (state->settled && state->reason == REASON_DRIVE_MISSING)
        return reword("Check the drive's cable and power supply, and reboot.");
    if (state->settled && state->reason == REASON_NOT_UNLOCKED)
        return "Reboot, and give the passphrase.";
    if (state->settled && state->reason == REASON_ROOT_BROKEN)
        return reword("Check the drive's root with fsck, and reboot.");
    if (state->settled && state->reason == REASON_KERNEL_OUTDATED)
        return reword(
            "bootshift mends that now: reboot once 'sudo bootshift status' says that the drive starts "
            "next.");
    if (state->strategy.needs_manual_step)
        return reword("This board starts the card whenever that is in: shut down, and take it out.");
    return "'sudo bootshift status' says which disk starts next, and 'sudo bootshift switch DRIVE' changes "
           "that.";
}

static void explain_stranded(const struct record *record, struct text *out)
{
    const struct stranded *stranded = &record->stranded;
    const char *holder =
        *stranded->earlier_disk ? "disk that it ran from earlier" : side_title(stranded->side);
    text_format(out, "The %s HOLDS WRITES THAT %s LACKS: %" PRIu64 " %s, such as %s. ", holder,
                reword(stranded->side == SIDE_CARD ? "THE DRIVE" : "THE CARD"), stranded->count,
                stranded->count == 1 ? "file" : "files", stranded->examples);
    if (stranded->side == SIDE_CARD && !*stranded->earlier_disk)
        text_format(out, "The two parted at %s. ", format_instant(record->parted).text);
    if (stranded->side == SIDE_CARD && record->card_restarted)
        text_add_string(out, reword("The card has started in the drive's place since. "));
    text_format(
        out,
        "'sudo bootshift diff %s' lists them. Copy what you need, and then run 'sudo bootshift verify "
        "--dismiss'.",
        *stranded->earlier_disk ? stranded->earlier_disk : record->disks[stranded->side].path);
}

static const char *explain_waiting(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    if (state->reason == REASON_NOT_STARTED && strategy_is_lost_with_power(&state->strategy))
        text_add_string(
            out,
            reword("The card has started again, with all of its data: a power-off forgets the trial boot, "
                   "so use 'sudo reboot'. "));
    else if (state->reason && state->reason != REASON_NOT_STARTED)
        text_format(out, reword("The card has started again, with all of its data: %s. "),
                    reword_boot(reasons[state->reason]));
    text_format(out, reword("Still on the card. The next shutdown copies the latest changes to the drive%s"),
                state->strategy.needs_manual_step ? reword("; then take the card out.")
                                                  : ", which then takes over.");
    if (state->reason && record_encrypts(record) && !record->disks[SIDE_DRIVE].needs_card_key)
        text_add_string(out, reword(" The drive's key was forgotten at the restart: unless you have done so "
                                    "since, run 'sudo bootshift catch-up' first, and give its passphrase."));
    return "reboot-pending";
}

static const char *explain_old_card(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    text_format(
        out,
        reword("This system runs from the OLD CARD, not from the drive: %s. The two parted at %s: the card "
               "lacks what the drive has had since%s, and what is written here does not reach the drive. "),
        state->settled ? reword_boot(reasons[state->reason]) : "the switch could not be made permanent",
        format_instant(record->parted).text, state->torn ? ", but for a part" : "");
    if (record->falls_back_to_ssh)
        text_add_string(out, "Only the network and SSH have been started. ");
    text_format(out, "%s To stay here instead, run 'sudo bootshift rollback'%s.", advice_for(state),
                record->falls_back_to_ssh ? " and reboot" : "");
    return "stale-card";
}

static const char *explain_on_card(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    struct phrase when = format_instant(record->snapshot_time);
    switch (state_phase(state)) {
    case PHASE_WAITING:
        return explain_waiting(record, out);
    case PHASE_DRIVE:
        return explain_old_card(record, out);
    case PHASE_TRIAL:
        if (!state->settled) {
            text_add_string(
                out, "A migration was cut short while switching the boot. Run 'bootshift migrate' again, "
                     "or 'bootshift rollback'.");
            return "switch-interrupted";
        }
        text_format(
            out,
            reword(
                "Still on the card. %s to start from the drive, which holds the data of %s. What is written "
                "here since is not on the drive."),
            state->strategy.needs_manual_step ? reword("Take the card out") : "Reboot",
            format_instant(record->disks[SIDE_DRIVE].instant).text);
        return "reboot-pending";
    default:
        break;
    }
    if (state->goal != GOAL_GIVEN_UP) {
        text_format(out, reword("The migration of %s was rolled back. This system runs from the card."),
                    when.text);
        return NULL;
    }
    text_format(
        out,
        reword(
            "The move to the drive failed: %s. This system runs from the card again, and will keep to it. "
            "The two parted at %s. %s'bootshift status' may show why; then migrate again, or run 'bootshift "
            "rollback' "
            "to clear this message."),
        reword_boot(reasons[state->reason]), format_instant(record->parted).text,
        state->reason == REASON_DRIVE_MISSING ? reword("Check the drive's cable and power supply. ") : "");
    if (record_has_stranded(record, SIDE_CARD)) {
        text_add_string(out, " ");
        explain_stranded(record, out);
    }
    return "trial-failed";
}

static const char *card_advice(const struct record *record)
{
    const struct boot_strategy *strategy = &record->state.strategy;
    if (strategy->root_only)
        return reword_boot("The card holds the kernel and must stay in.");
    if (record->mounts_card)
        return reword("The card must stay in for its data: /etc/fstab mounts a partition of it.");
    if (record->disks[SIDE_DRIVE].needs_card_key)
        return reword("The card holds the drive's key. Without the card, the board asks for the passphrase.");
    if (strategy->card_starts_drive)
        return reword_boot("The card may come out. While the card is in, the board loads its kernel from the "
                           "card, and upgrades are "
                           "copied there.");
    if (record->firmware_undo && !record->order_is_set)
        return reword_boot(
            "The first reboot after the trial writes the new boot order. If the card is in, leave it in "
            "until then.");
    return reword("The card may come out.");
}

static void explain_plaintext(const struct record *record, struct text *out)
{
    if (!record_encrypts(record))
        return;
    text_add_string(out, reword(" Until you erase it, the card holds the old data UNENCRYPTED. "));
    if (record->state.strategy.root_only || record->mounts_card || record->disks[SIDE_DRIVE].needs_card_key)
        text_add_string(out, "Since it has to stay, mount it and remove its private files with 'shred -u'.");
    else
        text_format(out,
                    "%s, run 'sudo bootshift wipe /dev/$(lsblk -no PKNAME /dev/disk/by-partuuid/%s)', which "
                    "checks that no file would be lost, and then the shred command that it prints.",
                    record->firmware_undo && !record->order_is_set ? "After that reboot"
                                                                   : "Once you are sure of the move",
                    record->disks[SIDE_CARD].root_partuuid);
}

static const char *explain_on_drive(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    struct phrase when = format_instant(record->snapshot_time);
    if (state->strategy.is_appliance && state_destination(state) == SIDE_DRIVE) {
        text_format(
            out,
            reword("This appliance runs from the drive, copied at %s. 'sudo bootshift rollback' goes back "
                   "to the card."),
            when.text);
        return NULL;
    }
    switch (state_phase(state)) {
    case PHASE_CARD:
        text_add_string(
            out,
            reword(
                "This system runs from the drive, but the board has been switched back to the card. What "
                "is written here does not reach the card. Reboot to return to it, or run 'bootshift switch' "
                "with this drive to stay."));
        return "stale-drive";
    case PHASE_WAITING:
        text_format(out,
                    reword("This system runs from a drive that MISSED ITS CATCH-UP: its data is that of "
                           "%s%s, and the card "
                           "has "
                           "what came later. Start the board with the card in. To give that up, run "
                           "'bootshift switch' with "
                           "this drive."),
                    when.text, state->torn ? " mixed with newer files" : "");
        return "stale-drive";
    case PHASE_TRIAL:
        text_format(out,
                    "This system runs from the new drive, copied at %s. The switch is not yet confirmed.",
                    when.text);
        return NULL;
    default:
        break;
    }
    if (state->behind) {
        text_add_string(
            out,
            reword("Still on the drive. The next shutdown copies the latest changes to the card, which then "
                   "takes over."));
        return NULL;
    }
    if (!state->settled) {
        text_add_string(
            out,
            reword("This system runs from the drive, but the switch could not be made permanent, so the NEXT "
                   "REBOOT STARTS THE OLD CARD. 'sudo bootshift verify --first-boot' tries again, and says "
                   "what is in the way."));
        return "not-permanent";
    }
    if (record_has_stranded(record, SIDE_DRIVE)) {
        text_add_string(out, reword("This system runs from the drive. "));
        explain_stranded(record, out);
        return "stranded-files";
    }
    text_format(out, reword("The %s succeeded. This system runs from the drive, copied at %s. "),
                state->strategy.trial == TRIAL_NONE ? "first boot" : "trial boot", when.text);
    const struct catch_up_result *last = &record->last_catch_up;
    if (last->target == SIDE_DRIVE)
        text_format(out, "The last catch-up wrote %s, in %s. ", format_size(last->bytes_written).text,
                    format_duration((double)last->milliseconds / 1000).text);
    text_add_string(out, card_advice(record));
    explain_plaintext(record, out);
    return NULL;
}

const char *explain_record(const struct record *record, enum side side, struct text *out)
{
    record_name_disks(record);
    const char *code = side == SIDE_CARD ? explain_on_card(record, out) : explain_on_drive(record, out);
    if (*record->catch_up_news)
        text_format(out, " %s", record->catch_up_news);
    return code;
}

void explain_warning(const struct record *record, enum side side, enum note_level level, struct notes *notes)
{
    AUTO(text_free) struct text words = {0};
    const char *code = explain_record(record, side, &words);
    if (code)
        note_add(notes, level, code, "%s", words.data);
}

char *explain_route(struct route route)
{
    static const char *const because[] = {
        [ROUTE_ONLY_DISK] = "the other disk is not attached",
        [ROUTE_ONE_SHOT] = "it is due one trial boot",
        [ROUTE_FIRMWARE] = "the firmware tries it first",
        [ROUTE_DRIVE_HIDDEN] = "the drive's boot files are hidden",
        [ROUTE_CARD_FILES] = "the card's boot files name it",
        [ROUTE_GATE] = "the drive gives way until it has been caught up",
    };
    if (route.side == SIDE_NEITHER)
        return xstrdup("either disk, since it cannot be told which the firmware takes");
    return xformat("the %s, since %s", side_title(route.side), reword_boot(because[route.why]));
}

char *explain_data(const struct record *record, enum side running, bool other_is_gone)
{
    if (other_is_gone)
        return xformat("The %s's data is in use now. The %s is not attached, or has been erased.",
                       side_title(running), side_title(other_side(running)));
    struct text words = {0};
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        int64_t instant = record->disks[side].instant;
        text_add_string(&words,
                        side == SIDE_CARD ? reword("The card's data is ") : reword("; the drive's is "));
        if (side == running)
            text_add_string(&words, "in use now");
        else
            text_format(&words, "that of %s", instant ? format_instant(instant).text : "an unknown time");
    }
    text_add_string(&words, ".");
    if (record->card_restarted || record->state.goal == GOAL_GIVEN_UP)
        text_format(&words, " The two parted at %s.", format_instant(record->parted).text);
    if (record->card_restarted)
        text_format(
            &words,
            reword(
                " The drive has what it was given since. The card has what was written while it ran in the "
                "drive's place, from %s by its own clock."),
            format_instant(record->card_restarted).text);
    return words.data;
}
