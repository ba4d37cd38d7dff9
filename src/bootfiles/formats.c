/* From a format to its parser, and which variables name a partition or hold kernel arguments. */
#include "bootshift/bootfiles/formats.h"
#include "bootfiles/parsers.h"

#include <stdlib.h>

static const struct {
    const char *name;
    enum role role;
    enum spelling spelling;
} naming_variables[] = {
    {"root", ROLE_ROOT, SPELLING_PLAIN},        {"rootdev", ROLE_ROOT, SPELLING_PLAIN},
    {"rootpart", ROLE_ROOT, SPELLING_PLAIN},    {"mmcroot", ROLE_ROOT, SPELLING_PLAIN},
    {"grub_device", ROLE_ROOT, SPELLING_PLAIN}, {"rootuuid", ROLE_ROOT, SPELLING_BARE_UUID},
    {"resume", ROLE_RESUME, SPELLING_PLAIN},    {"imgpart", ROLE_IMAGE, SPELLING_PLAIN},
    {"bootpart", ROLE_IMAGE, SPELLING_PLAIN},   {"datapart", ROLE_DATA, SPELLING_PLAIN},
};

void assignments_find(enum format format, const struct text *text, struct assignments *out)
{
    if (format == FORMAT_SCRIPT)
        script_assignments(text, out);
    else if (format == FORMAT_ENV || format == FORMAT_SHELL)
        env_assignments(format, text, out);
}

/* Any variable may end up on the command line, so each one's value is a list. */
static void variable_lists(enum format format, const struct text *text, struct argument_lists *out)
{
    AUTO(assignments_free) struct assignments variables = {0};
    assignments_find(format, text, &variables);
    FOR_EACH (variable, &variables)
        *LIST_APPEND(out) = (struct argument_list){variable->value, variable->name, variable->dormant};
}

void argument_lists_find(enum format format, const struct text *text, struct argument_lists *out)
{
    static void (*const parsers[FORMAT_COUNT])(const struct text *, struct argument_lists *) = {
        [FORMAT_CMDLINE] = cmdline_lists,
        [FORMAT_EXTLINUX] = extlinux_lists,
        [FORMAT_BLS] = bls_lists,
        [FORMAT_GRUB] = grub_lists,
    };
    if (parsers[format])
        parsers[format](text, out);
    else
        variable_lists(format, text, out);
}

static bool add_naming_variable(const struct text *text, const struct argument_list *list,
                                struct mentions *out)
{
    for (size_t i = 0; i < COUNT_OF(naming_variables); i++) {
        struct span rest = list->span, word;
        if (!span_is(text, list->name, naming_variables[i].name) || !next_word(text, &rest, "\"", &word) ||
            span_starts_with(text, word, "root="))
            continue;
        *LIST_APPEND(out) = (struct mention){
            word, naming_variables[i].role, naming_variables[i].spelling, list->dormant, list->name, 0};
        return true;
    }
    return false;
}

static int by_position(const void *a, const void *b)
{
    size_t left = ((const struct mention *)a)->span.start, right = ((const struct mention *)b)->span.start;
    return (left > right) - (left < right);
}

void mentions_find(enum format format, const struct text *text, struct mentions *out)
{
    static void (*const parsers[FORMAT_COUNT])(const struct text *, struct mentions *) = {
        [FORMAT_FSTAB] = fstab_mentions,
        [FORMAT_CRYPTTAB] = crypttab_mentions,
        [FORMAT_GRUB] = grub_mentions,
        [FORMAT_CLOUD_INIT] = cloud_init_mentions,
    };
    if (parsers[format])
        parsers[format](text, out);
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    argument_lists_find(format, text, &lists);
    FOR_EACH (list, &lists)
        if (!add_naming_variable(text, list, out))
            arguments_mentions(text, list, out);
    if (out->count)
        qsort(out->items, out->count, sizeof(*out->items), by_position);
}

void mentions_free(struct mentions *mentions)
{
    free(mentions->items);
    *mentions = (struct mentions){0};
}

void argument_lists_free(struct argument_lists *lists)
{
    free(lists->items);
    *lists = (struct argument_lists){0};
}
