#include "cli/migration_view.h"

static int roll_back(struct invocation *call)
{
    return rollback_command(call, option_value(call, "from"), option_given(call, "with-data"));
}

static const struct option_spec options[] = {
    {"from", "CARD", "mend this card, such as one in another computer's reader", 0},
    {"with-data", NULL, "first make the card's files the same as the drive's", 0},
    {0},
};

const struct command command_rollback = {
    .name = "rollback",
    .operands = "",
    .summary = "boot from the card again",
    .options = options,
    .run = roll_back,
};
