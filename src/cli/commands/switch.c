#include "bootshift/migration/switch.h"
#include "cli/clone_view.h"
#include "cli/migration_view.h"
#include "cli/output.h"

static void show_plan(struct invocation *call, const struct boot_switch *self)
{
    AUTO(strings_free) struct strings lines = {0};
    const struct pair *pair = self->pair;
    switch_describe(self, &lines);
    json_set_string(call->result, "card", pair->facts.disks[SIDE_CARD].medium->path);
    json_set_string(call->result, "drive", pair->facts.disks[SIDE_DRIVE].medium->path);
    json_set_strings(call->result, "plan", &lines);
    plan_begin(call);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        AUTO_FREE char *disk = medium_describe(pair->facts.disks[side].medium);
        say_folded(side == SIDE_CARD ? "From:  " : "To:    ", "%s", disk);
    }
    FOR_EACH (line, &lines)
        say_folded("  - ", "%s", *line);
    show_notes(call);
}

static int run_switch(struct invocation *call)
{
    AUTO(strings_free) struct strings steps = {0};
    AUTO(switch_release)
    struct boot_switch self = {.pair = pair_new(&call->settings, &call->notes),
                               .source = option_value(call, "from"),
                               .target = call->operands.items[0]};
    TRY(switch_prepare(&self));
    if (self.rollback_card)
        return rollback_command(call, self.rollback_card, false);
    if (self.is_done) {
        record_summary(&self.succession.earlier, SIDE_NEITHER, json_set_object(call->result, "switch"));
        say_folded("", "The next boot starts %s already.", self.target);
        return 0;
    }
    show_plan(call, &self);
    start_json(self.pair, call->result);
    if (call->settings.dry_run)
        return 0;
    AUTO_FREE char *question = xformat("Start from %s from now on?", self.target);
    TRY(confirm(question));
    call->state = "The switch is incomplete, and no data was lost. Run the same command again, or 'bootshift "
                  "rollback'.";
    TRY(switch_run(&self));
    start_json(self.pair, call->result);
    show_notes(call);
    start_next_steps(self.pair, false, &steps);
    show_next_steps(&steps, call->result);
    return 0;
}

static const struct option_spec options[] = {
    {"from", "CARD", "the disk that starts now, if that is not the running one", 0},
    KEY_FILE_OPTION,
    {0},
};

const struct command command_switch = {
    .name = "switch",
    .operands = "DISK",
    .summary = "boot from a disk that already holds this system, copying nothing",
    .fewest_operands = 1,
    .most_operands = 1,
    .options = options,
    .run = run_switch,
};
