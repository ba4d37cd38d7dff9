/* What a command is, and what it was called with. One file a command: src/cli/commands/NAME.c. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/base/notes.h"
#include "bootshift/base/settings.h"

struct option_spec {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in the help; NULL for a flag */
    const char *help;
    char letter;
};

struct invocation {
    const struct command *command;
    struct settings settings;
    struct strings operands;
    struct strings option_names, option_values; /* in step, in the order given */
    json_object *result; /* what --json prints. "schema", "command", "ok", "notes" and "error" are added */
    struct notes notes;  /* any not yet shown are shown when the command returns */
    const char *state;   /* what a failure would leave the disks like: shown with the error */
};

struct command {
    const char *name;
    const char *operands; /* "SOURCE TARGET" */
    const char *summary;
    size_t fewest_operands, most_operands;
    const struct option_spec *options; /* ended by {0}; may be NULL */
    int (*run)(struct invocation *call);
};

extern const struct command command_status, command_migrate, command_clone, command_verify, command_boot,
    command_rollback, command_switch, command_catch_up, command_diff, command_wipe, command_bench,
    command_report, command_tune, command_boards, command_backup, command_mount, command_finish;

extern const struct command *const commands[]; /* ended by NULL */
extern const struct option_spec common_options[];

/* Returns 1 where it answered --help or --version and there is nothing to run. */
int arguments_parse(int argc, char **argv, struct invocation *call);
void help_show(const struct command *command); /* NULL for the overview */

bool option_given(const struct invocation *call, const char *name);
const char *option_value(const struct invocation *call, const char *name); /* the last; NULL if none */
void option_values(const struct invocation *call, const char *name, struct strings *out);
#define KEY_FILE_OPTION                                                                                      \
    {                                                                                                        \
        "key-file", "FILE", "read the passphrase of an encrypted disk from this file", 0                     \
    }

#define ROOT_OPTION                                                                                          \
    {                                                                                                        \
        "root", "N", "the root's partition, where several could be", 0                                       \
    }
/* Leaves *number alone if the option was not given. */
int option_count(const struct invocation *call, const char *name, unsigned most, uint64_t *number);
int option_root(const struct invocation *call, unsigned *root);
/* Leaves *bytes alone if the option was not given. */
int option_size(const struct invocation *call, const char *name, uint64_t *bytes);
