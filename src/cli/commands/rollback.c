#include "cli/migration_view.h"

static int roll_back(struct invocation *call)
{
    return rollback_command(call, option_value(call, "from"), option_given(call, "with-data"));
}

static const struct option_spec options[] = {
    {"from", "CARD", "mend this disk, such as a card in another computer's reader", 0},
    {"with-data", NULL, "first make its files the same as the new drive's", 0},
    KEY_FILE_OPTION,
    {0},
};

const struct command command_rollback = {
    .name = "rollback",
    .operands = "",
    .summary = "boot from the old card or disk again",
    .options = options,
    .run = roll_back,
};
