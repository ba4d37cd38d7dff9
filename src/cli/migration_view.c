#include "cli/migration_view.h"

#include "bootshift/base/units.h"
#include "bootshift/migration/rollback.h"
#include "cli/output.h"

#define CHANGED_FILES_SHOWN 20

void show_next_steps(const struct strings *steps, json_object *result)
{
    json_set_strings(result, "next_steps", steps);
    say("\nNext:");
    FOR_EACH (step, steps)
        say_folded("  - ", "%s", *step);
}

void catch_up_show_outcome(const struct catch_up *catch_up, json_object *result)
{
    const struct strings *changed = &catch_up->changed_on_target;
    json_object *object = json_set_object(result, "catch_up");
    json_set_string(object, "target", side_name(catch_up->target));
    json_set_string(object, "snapshot_time", format_instant(catch_up->instant).text);
    json_set_number(object, "bytes_read", catch_up->bytes_read);
    json_set_number(object, "bytes_written", catch_up->bytes_written);
    json_set_real(object, "seconds", catch_up->seconds);
    json_set_real(object, "freeze_ms", catch_up->freeze_seconds * 1000);
    json_set_bool(object, "followed", catch_up->followed);
    json_set_bool(object, "switched", catch_up->has_switched);
    json_set_strings(object, "changed_on_target", changed);
    say_folded("", "The %s now holds the %s's data of %s: %s written and read back, in %s.",
               side_title(catch_up->target), side_title(other_side(catch_up->target)),
               format_instant(catch_up->instant).text, format_size(catch_up->bytes_written).text,
               format_duration(catch_up->seconds).text);
    bool has_set_aside = catch_up->target == SIDE_DRIVE && changed->count;
    if (has_set_aside || catch_up->is_last != catch_up->has_switched)
        say_folded("", "%s", catch_up->pair->facts.record.catch_up_news);
    if (!has_set_aside)
        return;
    for (size_t i = 0; i < changed->count && i < CHANGED_FILES_SHOWN; i++)
        say("  %s", changed->items[i]);
}

static void show_plan(const struct invocation *call, const struct rollback *rollback)
{
    const struct system_disk *disks = rollback->pair->facts.disks;
    AUTO(strings_free) struct strings steps = {0};
    AUTO_FREE char *data_left = rollback_data_left(rollback);
    const char *drive = disks[SIDE_DRIVE].medium ? disks[SIDE_DRIVE].medium->path : NULL;
    rollback_describe(rollback, &steps);
    json_set_string(call->result, "card", disks[SIDE_CARD].medium->path);
    json_set_string(call->result, "drive", drive);
    json_set_strings(call->result, "plan", &steps);
    json_set_string(call->result, "data_left", data_left);
    plan_begin(call);
    say_folded(streq(side_title(SIDE_CARD), "card") ? "Card:  " : "Old:   ", "%s",
               disks[SIDE_CARD].medium->path);
    say_folded("Drive: ", "%s", drive ? drive : "not attached");
    FOR_EACH (step, &steps)
        say_folded("  - ", "%s", *step);
    say_folded("", "%s", data_left);
}

int rollback_command(struct invocation *call, const char *card_name, bool with_data)
{
    AUTO(rollback_release)
    struct rollback rollback = {.pair = pair_new(&call->settings, &call->notes), .with_data = with_data};
    TRY(rollback_prepare(&rollback, card_name));
    show_plan(call, &rollback);
    show_notes(call);
    if (!call->settings.dry_run) {
        TRY(confirm(with_data ? reword("Overwrite the card's files with the drive's, and boot from it again?")
                              : reword("Boot from the card again?")));
        call->state =
            with_data ? reword("The rollback is incomplete. The drive has all of its data, and it is safe to "
                               "run this again.")
                      : "The rollback is incomplete. No data was lost, and it is safe to run again.";
        TRY(rollback_run(&rollback));
        if (with_data)
            catch_up_show_outcome(&rollback.catch_up, call->result);
        show_notes(call);
        if (rollback.pair->facts.record.state.behind)
            say_folded("",
                       reword("The card takes over at the next reboot, with everything that is written until "
                              "then: sudo reboot"));
        else
            say_folded("", reword("The card starts its own system again.%s"),
                       rollback.runs_from_drive ? " Reboot now: sudo reboot" : "");
    }
    record_summary(&rollback.pair->facts.record, SIDE_CARD, json_set_object(call->result, "migration"));
    json_set_bool(call->result, "reboot_needed", rollback.runs_from_drive);
    return 0;
}
