#include "bootshift/migration/rollback.h"
#include "bootshift/base/error.h"
#include "cli/output.h"

static void show_plan(const struct invocation *call, const struct rollback *rollback)
{
    json_object *result = call->result;
    AUTO(strings_free) struct strings steps = {0};
    AUTO_FREE char *data_left = rollback_data_left(rollback);
    const char *drive = rollback->drive.medium ? rollback->drive.medium->path : NULL;
    rollback_describe(rollback, &steps);
    json_set_string(result, "card", rollback->card.medium->path);
    json_set_string(result, "drive", drive);
    json_set_strings(result, "plan", &steps);
    json_set_string(result, "data_left", data_left);

    plan_begin(call);
    say_folded("Card:  ", "%s", rollback->card.medium->path);
    say_folded("Drive: ", "%s", drive ? drive : "not attached");
    FOR_EACH (step, &steps)
        say_folded("  - ", "%s", *step);
    say_folded("", "%s", data_left);
}

static int roll_back(struct invocation *call)
{
    AUTO(rollback_free) struct rollback rollback = {0};
    TRY(rollback_prepare(option_value(call, "from"), &rollback, &call->notes));
    show_plan(call, &rollback);
    show_notes(call);
    if (!call->settings.dry_run) {
        TRY(confirm("Boot from the card again?"));
        call->state = "The rollback is incomplete. No data was lost, and it is safe to run again.";
        TRY(rollback_run(&rollback, &call->notes));
        show_notes(call);
        say_folded("", "The card starts its own system again.%s",
                   rollback.runs_from_drive ? " Reboot now: sudo reboot" : "");
    }
    record_summary(&rollback.record, json_set_object(call->result, "migration"));
    json_set_bool(call->result, "reboot_needed", rollback.runs_from_drive);
    return 0;
}

static const struct option_spec options[] = {
    {"from", "CARD", "mend this card, such as one in another computer's reader", 0},
    {0},
};

const struct command command_rollback = {
    .name = "rollback",
    .operands = "",
    .summary = "boot from the card again",
    .options = options,
    .run = roll_back,
};
