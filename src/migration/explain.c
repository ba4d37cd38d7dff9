#include "bootshift/migration/explain.h"

#include "bootshift/base/units.h"

static const char *const reasons[REASON_COUNT] = {
    [REASON_NONE] = "the board did not start from the drive",
    [REASON_DRIVE_MISSING] = "the drive did not appear",
    [REASON_ROOT_BROKEN] = "the new root could not be mounted or started",
    [REASON_NO_GOOD_BOOT] = "the new root did not finish starting",
    [REASON_KERNEL_OUTDATED] = "the drive has no modules for the card's kernel",
    [REASON_NOT_STARTED] = "the board did not start from the drive",
    [REASON_INTERRUPTED] = "the migration was cut short",
    [REASON_CATCH_UP_MISSED] = "the catch-up at shutdown did not finish",
};

static const char *explain_waiting(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    if (state->reason == REASON_NOT_STARTED && way_is_lost_with_power(&state->way))
        text_add_string(
            out, "The card has started again, with all of its data: a power-off forgets the trial boot, "
                 "so use 'sudo reboot'. ");
    else if (state->reason && state->reason != REASON_NOT_STARTED)
        text_format(out, "The card has started again, with all of its data: %s. ", reasons[state->reason]);
    text_format(out, "Still on the card. The next shutdown copies the latest changes to the drive%s",
                state->way.needs_manual_step ? "; then take the card out." : ", which then takes over.");
    return "reboot-pending";
}

static const char *explain_old_card(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    text_format(
        out,
        "This system runs from the OLD CARD, not from the drive: %s. The card's data is that of %s%s, and "
        "what is written here does not reach the drive. ",
        state->settled ? reasons[state->reason] : "the switch could not be made permanent",
        format_instant(record->disks[SIDE_CARD].instant).text,
        state->torn ? ", partly overwritten since" : "");
    text_add_string(
        out,
        "Check the drive's cable and reboot; 'sudo bootshift status' says which disk starts next, "
        "and 'sudo bootshift switch DRIVE' makes that the drive. To stay here, run 'bootshift rollback'.");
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
            "Still on the card. %s to start from the drive, which holds the data of %s. What is written "
            "here since is not on the drive.",
            state->way.needs_manual_step ? "Take the card out" : "Reboot",
            format_instant(record->disks[SIDE_DRIVE].instant).text);
        return "reboot-pending";
    default:
        break;
    }
    if (state->goal != GOAL_GIVEN_UP) {
        text_format(out, "The migration of %s was rolled back. This system runs from the card.", when.text);
        return NULL;
    }
    text_format(
        out,
        "The move to the drive failed: %s. This system runs from the card again, and will keep to it. "
        "'bootshift status' may show why; then migrate again, or run 'bootshift rollback' to clear this "
        "message.",
        reasons[state->reason]);
    return "trial-failed";
}

static const char *card_advice(const struct record *record)
{
    const struct way *way = &record->state.way;
    if (way->root_only)
        return "The card holds the kernel and must stay in.";
    if (way->card_starts_drive)
        return "The card may come out. While it is in, the board starts its kernel, and upgrades are copied "
               "to it.";
    if (record->firmware_undo && !record->order_is_set)
        return "The first reboot after the trial writes the new boot order. If the card is in, leave it in "
               "until then.";
    return "The card may come out.";
}

static const char *explain_on_drive(const struct record *record, struct text *out)
{
    const struct state *state = &record->state;
    struct phrase when = format_instant(record->snapshot_time);
    switch (state_phase(state)) {
    case PHASE_CARD:
        text_add_string(
            out, "This system runs from the drive, but the board has been switched back to the card. What "
                 "is written here does not reach the card. Reboot to return to it, or run 'bootshift switch' "
                 "with this drive to stay.");
        return "stale-drive";
    case PHASE_WAITING:
        text_format(
            out,
            "This system runs from a drive that MISSED ITS CATCH-UP: its data is that of %s%s, and the card "
            "has "
            "what came later. Start the board with the card in. To give that up, run 'bootshift switch' with "
            "this drive.",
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
            out, "Still on the drive. The next shutdown copies the latest changes to the card, which then "
                 "takes over.");
        return NULL;
    }
    if (!state->settled) {
        text_add_string(
            out, "This system runs from the drive, but the switch could not be made permanent, so the NEXT "
                 "REBOOT STARTS THE OLD CARD. 'sudo bootshift verify --first-boot' tries again, and says "
                 "what is in the way.");
        return "not-permanent";
    }
    text_format(out, "The %s succeeded. This system runs from the drive, copied at %s. %s",
                state->way.trial == TRIAL_NONE ? "first boot" : "trial boot", when.text, card_advice(record));
    if (state->diverged)
        text_add_string(
            out,
            " The card was started again after that copy, and what was written then is only on the card.");
    return NULL;
}

const char *explain_record(const struct record *record, enum side side, struct text *out)
{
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
    return xformat("the %s, since %s", side_name(route.side), because[route.why]);
}

char *explain_data(const struct record *record, enum side running)
{
    struct text words = {0};
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        int64_t instant = record->disks[side].instant;
        text_add_string(&words, side == SIDE_CARD ? "The card's data is " : "; the drive's is ");
        if (side == running)
            text_add_string(&words, "in use now");
        else
            text_format(&words, "that of %s", instant ? format_instant(instant).text : "an unknown time");
    }
    text_add_string(&words, ".");
    return words.data;
}
