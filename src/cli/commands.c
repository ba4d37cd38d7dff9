#include "cli/command.h"

const struct command *const commands[] = {
    &command_status, &command_migrate,  &command_clone,  &command_verify, &command_boot,   &command_rollback,
    &command_switch, &command_catch_up, &command_diff,   &command_finish, &command_backup, &command_mount,
    &command_wipe,   &command_bench,    &command_report, &command_tune,   &command_boards, NULL,
};

const struct option_spec common_options[] = {
    {"dry-run", NULL, "show the plan and write nothing", 'n'},
    {"yes", NULL, "answer the question with yes; overrides no guard", 'y'},
    {"json", NULL, "print one JSON document", 'J'},
    {"quiet", NULL, "print errors only", 'q'},
    {"verbose", NULL, "also print each program that is run", 'v'},
    {"allow", "NAME", "override the guard that a refusal named", 0},
    {"board", "ID", "use this profile instead of detecting one", 0},
    {"sysroot", "DIR", "read /proc and /sys from a captured tree", 0},
    {"state-dir", "DIR", "keep records here, not in /var/lib/bootshift", 0},
    {"help", NULL, "show this help", 'h'},
    {"version", NULL, "show the version", 'V'},
    {0},
};
