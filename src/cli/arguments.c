#include "bootshift/base/error.h"
#include "bootshift/base/held_name.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table.h"
#include "cli/output.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define OPTION_LIMIT 48
#define FIRST_LONG_OPTION 256

bool option_given(const struct invocation *call, const char *name)
{
    return strings_contain(&call->option_names, name);
}

const char *option_value(const struct invocation *call, const char *name)
{
    for (size_t i = call->option_names.count; i-- > 0;)
        if (streq(call->option_names.items[i], name))
            return call->option_values.items[i];
    return NULL;
}

void option_values(const struct invocation *call, const char *name, struct strings *out)
{
    for (size_t i = 0; i < call->option_names.count; i++)
        if (streq(call->option_names.items[i], name))
            strings_add(out, call->option_values.items[i]);
}

int option_count(const struct invocation *call, const char *name, unsigned most, uint64_t *count)
{
    const char *value = option_value(call, name);
    if (value && (!parse_number(value, count) || !*count || *count > most))
        return bad_usage("--%s takes a number from 1 to %u, not '%s'", name, most, value);
    return 0;
}

int option_root(const struct invocation *call, unsigned *root)
{
    uint64_t number = 0;
    TRY(option_count(call, "root", PARTITION_LIMIT, &number));
    *root = (unsigned)number;
    return 0;
}

int option_size(const struct invocation *call, const char *name, uint64_t *bytes)
{
    const char *value = option_value(call, name);
    if (value && (!parse_size(value, bytes) || *bytes == 0))
        return bad_usage("--%s takes a size such as 512M or 30G, not '%s'", name, value);
    return 0;
}

struct option_set {
    const struct option_spec *specs[OPTION_LIMIT];
    struct option longs[OPTION_LIMIT + 1];
    size_t count;
    struct text letters;
};

static void option_set_add(struct option_set *set, const struct option_spec *spec, const char *name)
{
    if (set->count == OPTION_LIMIT)
        abort();
    set->specs[set->count] = spec;
    set->longs[set->count] = (struct option){name, spec->value ? required_argument : no_argument, NULL,
                                             FIRST_LONG_OPTION + (int)set->count};
    set->count++;
    if (spec->letter)
        text_format(&set->letters, "%c%s", spec->letter, spec->value ? ":" : "");
}

static const struct option_spec *option_set_find(const struct option_set *set, int code)
{
    for (size_t i = 0; i < set->count; i++)
        if (code == set->longs[i].val || (code && code == set->specs[i]->letter))
            return set->specs[i];
    return NULL;
}

/* Goes on after a mistake, so that a later --json still shapes the error. */
static int read_options(int argc, char **argv, const char *mode, struct invocation *call)
{
    struct option_set set = {0};
    text_add_string(&set.letters, mode);
    for (const struct option_spec *spec = common_options; spec->name; spec++)
        option_set_add(&set, spec, spec->name);
    option_set_add(&set, &common_options[0], "no-act");
    for (const struct option_spec *spec = call->command ? call->command->options : NULL; spec && spec->name;
         spec++)
        option_set_add(&set, spec, spec->name);

    int status = 0;
    optind = opterr = 0;
    for (int code; (code = getopt_long(argc, argv, set.letters.data, set.longs, NULL)) != -1;) {
        const struct option_spec *spec = option_set_find(&set, code);
        if (code == 1) {
            strings_add(&call->operands, optarg);
        } else if (spec && (!spec->value || *optarg)) {
            strings_add(&call->option_names, spec->name);
            strings_add(&call->option_values, spec->value ? optarg : "");
        } else if (status < 0) {
            continue;
        } else if (spec || (spec = option_set_find(&set, optopt))) {
            status = bad_usage("--%s %s", spec->name, spec->value ? "needs a value" : "takes no value");
        } else {
            status = optopt ? bad_usage("unknown option '-%c'", optopt)
                            : bad_usage("unknown option '%s'", argv[optind - 1]);
        }
    }
    text_free(&set.letters);
    return status;
}

static int read_allowed(struct invocation *call)
{
    AUTO(strings_free) struct strings given = {0};
    AUTO(strings_free) struct strings known = {0};
    option_values(call, "allow", &given);
    for (enum guard which = 0; which < GUARD_COUNT; which++) {
        strings_add(&known, guard_names[which]);
        if (strings_contain(&given, guard_names[which]))
            call->settings.allowed |= GUARD_BIT(which);
    }
    AUTO_FREE char *listed = strings_join(&known, ", ");
    FOR_EACH (name, &given)
        if (!strings_contain(&known, *name))
            return bad_usage("--allow: no guard is named '%s'; there are %s", *name, listed);
    return 0;
}

static int apply_common_options(struct invocation *call)
{
    const char *sysroot = option_value(call, "sysroot");
    struct stat found;
    call->settings.dry_run = option_given(call, "dry-run");
    call->settings.board = option_value(call, "board");
    if (option_given(call, "state-dir"))
        call->settings.state_dir = option_value(call, "state-dir");
    /* Each use checks it again. This one comes before anything is written. */
    AUTO(name_close) struct held_name state = {0};
    if (name_find(call->settings.state_dir, &state) == ERROR_REFUSED)
        return ERROR_REFUSED;
    if (sysroot && (stat(sysroot, &found) < 0 || !S_ISDIR(found.st_mode)))
        return bad_usage("--sysroot: %s is not a directory", sysroot);
    if (sysroot)
        sysroot_set(sysroot);
    return read_allowed(call);
}

static int check_operands(const struct invocation *call)
{
    const struct command *command = call->command;
    if (call->operands.count < command->fewest_operands)
        return bad_usage("%s needs %s", command->name, command->operands);
    if (call->operands.count > command->most_operands)
        return bad_usage("unexpected argument '%s'", call->operands.items[command->most_operands]);
    return 0;
}

/* How many letters must be added, dropped, changed or swapped. */
static uint64_t distance(const char *a, const char *b, uint64_t limit)
{
    for (; *a && (*a | 0x20) == *b; a++, b++)
        continue;
    if (!*a || !*b)
        return strlen(a) + strlen(b);
    if (!limit)
        return 1;
    uint64_t least = min_u64(distance(a + 1, b + 1, limit - 1),
                             min_u64(distance(a + 1, b, limit - 1), distance(a, b + 1, limit - 1)));
    return 1 + (a[0] == b[1] && a[1] == b[0] ? min_u64(least, distance(a + 2, b + 2, limit - 1)) : least);
}

static int unknown_command(const char *name)
{
    static const char *const synonyms[][2] = {{"copy", "clone"},  {"restore", "clone"}, {"move", "migrate"},
                                              {"list", "status"}, {"info", "status"},   {"undo", "rollback"},
                                              {"erase", "wipe"},  {"check", "verify"}};
    const char *meant = NULL;
    uint64_t nearest = 3;
    for (size_t i = 0; commands[i]; i++) {
        const char *known = commands[i]->name;
        bool is_part = starts_with(name, known) || (strlen(name) > 2 && starts_with(known, name));
        uint64_t apart = min_u64(distance(name, known, 2), is_part ? 2 : 3);
        if (apart < nearest)
            nearest = apart, meant = known;
    }
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (streq(name, synonyms[i][0]))
            meant = synonyms[i][1];
    int status = bad_usage("unknown command '%s'", name);
    return meant ? with_remedy(status, "Did you mean 'bootshift %s'?", meant) : status;
}

int arguments_parse(int argc, char **argv, struct invocation *call)
{
    int status = read_options(argc, argv, "+:", call);
    const char *name = optind < argc ? argv[optind] : NULL;
    if (name) {
        struct error earlier = *error_last();
        int first = optind;
        const char *topic = streq(name, "help") && first + 1 < argc ? argv[first + 1] : name;
        for (size_t i = 0; commands[i]; i++)
            if (streq(commands[i]->name, topic))
                call->command = commands[i];
        int later = read_options(argc - first, argv + first, "-:", call);
        strings_add_all(&call->operands, (const char *const *)argv + first + optind);
        if (status < 0)
            *error_last() = earlier;
        else
            status = call->command || streq(name, "help") ? later : unknown_command(name);
    }
    output_mode = (struct output_mode){.json = option_given(call, "json"),
                                       .quiet = option_given(call, "quiet"),
                                       .verbose = option_given(call, "verbose"),
                                       .yes = option_given(call, "yes")};
    TRY(status);

    bool wants_help = option_given(call, "help") || streq(name, "help");
    if (wants_help || option_given(call, "version")) {
        output_mode = (struct output_mode){0};
        if (wants_help)
            help_show(call->command);
        else
            say("bootshift %s", BOOTSHIFT_VERSION);
        return 1;
    }
    if (!call->command) {
        tell("", "bootshift moves this board's Linux from its SD card to a faster drive. As root, run:");
        tell("", "  bootshift status     to see the board and its drives; changes nothing");
        tell("", "  bootshift migrate    to pick a drive and move; asks before it writes");
        return with_remedy(bad_usage("no command given"), "Start with 'sudo bootshift status'.");
    }
    TRY(apply_common_options(call));
    return check_operands(call);
}
