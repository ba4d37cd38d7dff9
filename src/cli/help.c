#include "cli/output.h"

static void show_options(const char *title, const struct option_spec *spec)
{
    say("\n%s:", title);
    for (; spec->name; spec++) {
        char letter[] = {'-', spec->letter, ',', '\0'};
        AUTO_FREE char *form = xformat("--%s %s", spec->name, spec->value ? spec->value : "");
        AUTO_FREE char *lead = xformat("  %3s %-21s ", spec->letter ? letter : "", form);
        say_folded(lead, "%s", spec->help);
    }
}

void help_show(const struct command *command)
{
    if (command) {
        say("Usage: bootshift %s [options]%s%s", command->name, *command->operands ? " " : "",
            command->operands);
        say_folded("", "\n%s", command->summary);
        if (command->options)
            show_options("Options", command->options);
    } else {
        say("Usage: bootshift COMMAND [options]");
        say("\nMove a board's running Linux from its SD card to an SSD or NVMe drive.");
        say("\nCommands:");
        for (size_t i = 0; commands[i]; i++) {
            AUTO_FREE char *lead = xformat("  %-10s", commands[i]->name);
            say_folded(lead, "%s", commands[i]->summary);
        }
    }
    show_options("Options of every command", common_options);
    say("\nExit status: 0 done, 1 failed, 2 usage, 3 refused with nothing written,");
    say("4 a check found a fault.");
    say("See %sbootshift(8).", command ? "" : "'bootshift COMMAND --help' and ");
}
