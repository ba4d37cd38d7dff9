/* How a migration stands, in words: for the login message, `status` and `verify`. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/record.h"
#include "bootshift/migration/switch.h"

static const char *failure_in_words(const char *failure)
{
    static const char *const reasons[][2] = {
        {"drive-missing", "the drive did not appear"},
        {"root-broken", "the new root could not be mounted or started"},
        {"no-good-boot", "the new root did not finish starting"},
        {"kernel-outdated", "the card's kernel is too old for the drive's system"},
        {FAILURE_NOT_PERMANENT, "the switch could not be made permanent"},
        {"interrupted", "the migration was cut short"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (streq(failure, reasons[i][0]))
            return reasons[i][1];
    return "the board did not start from the drive";
}

static const char *way_to_the_drive(const struct record *record)
{
    if (!streq(record->failure, FAILURE_NOT_PERMANENT))
        return "Check the drive's cable and 'bootshift boot', and reboot";
    return record->mode == BOOT_MODE_ROOT_ONLY
               ? "Start the drive with \"reboot '0 tryboot'\""
               : "Put the drive first with 'bootshift boot --order', and reboot";
}

static enum note_level explain_on_card(const struct record *record, const char *when, struct text *out)
{
    switch (record->stage) {
    case STAGE_PREPARED:
        text_add_string(out, "A migration was cut short while switching the boot. Run 'bootshift migrate' "
                             "again, or 'bootshift rollback'.");
        return NOTE_WARNING;
    case STAGE_SWITCHED:
        text_format(out,
                    "This system runs from the card, which was copied to a drive at %s. What is written "
                    "here from then on is not on the drive.",
                    when);
        return NOTE_WARNING;
    case STAGE_CONFIRMED:
        text_format(out,
                    "This system runs from the OLD CARD, not from the drive: %s. The card's data is that "
                    "of %s, and what is written here does not reach the drive. ",
                    failure_in_words(record->failure), when);
        if (streq(record->failure, "kernel-outdated"))
            text_add_string(out, "Shut down and take the card out.");
        else
            text_format(out, "%s; or run 'bootshift rollback' to stay here.", way_to_the_drive(record));
        return NOTE_WARNING;
    case STAGE_FAILED:
        text_format(out,
                    "The move to the drive failed: %s. This system runs from the card again, and will keep "
                    "to it. 'bootshift status' may show why; then migrate again, or run 'bootshift "
                    "rollback' to clear this message.",
                    failure_in_words(record->failure));
        return NOTE_WARNING;
    default:
        text_format(out, "The migration of %s was rolled back. This system runs from the card.", when);
        return NOTE_INFO;
    }
}

static const char *card_advice(const struct record *record)
{
    if (record->mode == BOOT_MODE_ROOT_ONLY)
        return "The card holds the kernel and must stay in.";
    if (record->card_starts_drive)
        return "Take the card out at the next shutdown: while it is in, the board starts the card's kernel "
               "and misses upgrades.";
    if (record->trial >= TRIAL_TRYBOOT)
        return "The first reboot after the trial writes the new boot order. If the card is in, leave it in "
               "until then.";
    return "The card may come out.";
}

enum note_level record_explain(const struct record *record, enum side side, struct text *out)
{
    struct phrase when = format_instant(record->snapshot_time);
    if (side == SIDE_CARD)
        return explain_on_card(record, when.text, out);
    if (!record_is_in_force(record)) {
        text_add_string(out, "This system runs from the drive, but the board has been switched back to the "
                             "card. What is written here does not reach the card. Reboot to return to it.");
        return NOTE_WARNING;
    }
    if (record_is_stuck(record)) {
        text_add_string(out, "This system runs from the drive, but the switch could not be made permanent, "
                             "so the NEXT REBOOT STARTS THE OLD CARD. 'sudo bootshift verify --first-boot' "
                             "tries again, and says what is in the way.");
        return NOTE_WARNING;
    }
    if (record->stage != STAGE_CONFIRMED) {
        text_format(out,
                    "This system runs from the new drive, copied at %s. The switch is not yet confirmed.",
                    when.text);
        return NOTE_INFO;
    }
    text_format(out, "The %s succeeded. This system runs from the drive, copied at %s. ",
                record->trial == TRIAL_NONE ? "first boot" : "trial boot", when.text);
    text_add_string(out, card_advice(record));
    return NOTE_INFO;
}

void record_warn(const struct record *record, enum side side, enum note_level level, struct notes *notes)
{
    static const char *const codes[] = {"switch-interrupted", "reboot-pending", "stale-card", "trial-failed",
                                        "rolled-back"};
    AUTO(text_free) struct text words = {0};
    if (record_explain(record, side, &words) == NOTE_WARNING)
        note_add(notes, level,
                 side == SIDE_CARD         ? codes[record->stage]
                 : record_is_stuck(record) ? FAILURE_NOT_PERMANENT
                                           : "stale-drive",
                 "%s", words.data);
}

int migration_status(json_object *result, struct strings *lines, struct notes *notes)
{
    AUTO(record_free) struct record record = {0};
    int found = record_load_running(&record);
    if (found < 0)
        note_add(notes, NOTE_WARNING, "bad-record", "The migration's record cannot be read: %s.",
                 error_last()->cause);
    enum side side = found > 0 ? record_running_side(&record) : SIDE_NEITHER;
    if (side == SIDE_NEITHER)
        return 0;
    json_object *object = json_set_object(result, "migration");
    record_summary(&record, object);
    json_set_string(object, "running_from", side_name(side));
    AUTO(text_free) struct text words = {0};
    if (record_explain(&record, side, &words) == NOTE_INFO)
        strings_add(lines, words.data);
    else
        strings_format(lines, "%s; running from the %s", stage_name(record.stage), side_name(side));
    record_warn(&record, side, NOTE_WARNING, notes);
    return 1;
}
