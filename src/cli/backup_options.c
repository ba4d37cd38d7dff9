#include "cli/backup_options.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/upkeep/backup_target.h"
#include "cli/clone_view.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define VOLUME_PREFIX "volume "

static const struct option_spec remembered[] = {
    CLONE_SHARED_OPTIONS, {"shrink", NULL, "", 0}, {"keep-ids", NULL, "", 0}, {"board", "ID", "", 0}, {0}};

/* These are about how the system is built. The others are about one night's data, and count once. */
static const enum guard lasting_guards[] = {GUARD_MISSING_INIT, GUARD_MISSING_MODULES, GUARD_ROOT_ONLY_SOURCE,
                                            GUARD_SHARED_ID};

/* NULL if it is a value of another option. */
static const char *value_of(const char *entry, const char *name)
{
    return starts_with(entry, name) && entry[strlen(name)] == '=' ? entry + strlen(name) + 1 : NULL;
}

static bool is_lasting_file(const char *path)
{
    struct stat found;
    return !starts_with(path, "/dev/") && !starts_with(path, "/proc/") && stat(path, &found) == 0 &&
           S_ISREG(found.st_mode);
}

int backup_options_check_unattended(const struct backup *backup)
{
    bool has_key = false;
    FOR_EACH (entry, &backup->options) {
        const char *path = value_of(*entry, "key-file");
        struct stat found;
        has_key |= path != NULL;
        if (path && (starts_with(path, "/dev/") || starts_with(path, "/proc/") || streq(path, "-") ||
                     (stat(path, &found) == 0 && !S_ISREG(found.st_mode))))
            return bad_usage("a timer needs a --key-file that is still there at night, and %s is not", path);
    }
    return !has_key && strings_contain(&backup->options, "encrypt=")
               ? bad_usage("a timer cannot ask for a passphrase: add --key-file")
               : 0;
}

/* A timer has another working directory, and a move may give a partition another number. */
static char *lasting_form(const struct option_spec *spec, const char *value, const struct lineage *source)
{
    uint64_t number;
    if (streq(spec->value, "FILE") && !starts_with(value, "/") && !streq(value, "-"))
        return path_absolute(value);
    if (streq(spec->value, "N") && source->count && parse_number(value, &number))
        FOR_EACH (volume, &source->items[0])
            if (volume->name.partition == number)
                return xformat(VOLUME_PREFIX "%s", volume->id);
    return xstrdup(value);
}

/* NULL for a volume that the system no longer has. */
static char *present_form(const struct option_spec *spec, const char *value, const struct lineage *source)
{
    if (!streq(spec->value, "N") || !starts_with(value, VOLUME_PREFIX))
        return xstrdup(value);
    FOR_EACH (volume, &source->items[0])
        if (streq(volume->id, value + strlen(VOLUME_PREFIX)))
            return xformat("%u", volume->name.partition);
    return NULL;
}

/* Returns whether its values have changed. */
static bool replace_values(const struct option_spec *spec, const struct strings *given,
                           const struct lineage *source, struct strings *options)
{
    struct strings merged = {0};
    size_t found_again = 0;
    FOR_EACH (entry, options)
        if (!value_of(*entry, spec->name))
            strings_add(&merged, *entry);
    FOR_EACH (value, given) {
        AUTO_FREE char *lasting = lasting_form(spec, *value, source);
        strings_format(&merged, "%s=%s", spec->name, lasting);
        found_again += strings_contain(options, merged.items[merged.count - 1]);
    }
    bool has_changed = found_again != given->count || merged.count != options->count;
    strings_free(options);
    *options = merged;
    return has_changed;
}

const char *backup_options_merge(const struct invocation *call, const struct lineage *source,
                                 struct backup *backup)
{
    const char *changed = NULL;
    for (const struct option_spec *spec = remembered; spec->name; spec++) {
        AUTO(strings_free) struct strings given = {0};
        option_values(call, spec->name, &given);
        if (given.count && !streq(spec->name, "resume") &&
            replace_values(spec, &given, source, &backup->options) && !clone_option_suits_update(spec->name))
            changed = spec->name;
    }
    for (size_t i = 0; i < COUNT_OF(lasting_guards); i++) {
        AUTO_FREE char *entry = xformat("allow=%s", guard_names[lasting_guards[i]]);
        if (call->settings.allowed & GUARD_BIT(lasting_guards[i]) &&
            !strings_contain(&backup->options, entry))
            strings_add(&backup->options, entry);
    }
    return changed;
}

static void add_option(struct invocation *call, const char *name, const char *value)
{
    strings_add(&call->option_names, name);
    strings_add(&call->option_values, value);
}

/* In place, since the settings point into the values that stay. */
static void drop_options(struct invocation *call, const char *name)
{
    struct strings *names = &call->option_names, *values = &call->option_values;
    size_t left = 0;
    for (size_t i = 0; i < names->count; i++) {
        char *each = names->items[i], *value = values->items[i];
        names->items[i] = values->items[i] = NULL;
        if (streq(each, name)) {
            free(each);
            free(value);
        } else {
            names->items[left] = each;
            values->items[left++] = value;
        }
    }
    names->count = values->count = left;
}

static int replay_one(const struct option_spec *spec, const char *value, const struct lineage *source,
                      struct invocation *call)
{
    if (streq(spec->value, "N") && starts_with(value, VOLUME_PREFIX) && !source->count)
        return refuse("the source cannot be read, so the partition of --%s cannot be found", spec->name);
    /* It may have been meant for the first copy alone. One that is given now has been read already. */
    if (streq(spec->name, "key-file") && !is_lasting_file(value))
        return 0;
    AUTO_FREE char *present = present_form(spec, value, source);
    if (present)
        add_option(call, spec->name, present);
    return 0;
}

int backup_options_replay(const struct backup *backup, const struct lineage *source, bool is_update,
                          struct invocation *call)
{
    for (const struct option_spec *spec = remembered; spec->name; spec++) {
        bool applies = !is_update || clone_option_suits_update(spec->name);
        if (!applies || !streq(spec->name, "resume"))
            drop_options(call, spec->name);
        FOR_EACH (entry, &backup->options)
            if (applies && value_of(*entry, spec->name))
                TRY(replay_one(spec, value_of(*entry, spec->name), source, call));
    }
    FOR_EACH (entry, &backup->options)
        for (size_t i = 0; i < COUNT_OF(lasting_guards); i++)
            if (streq(value_of(*entry, "allow"), guard_names[lasting_guards[i]]))
                call->settings.allowed |= GUARD_BIT(lasting_guards[i]);
    drop_options(call, "update");
    if (is_update)
        add_option(call, "update", "");
    call->settings.board = option_value(call, "board");
    return 0;
}

void backup_options_drop_encryption(struct invocation *call)
{
    drop_options(call, "encrypt");
    drop_options(call, "unlock");
}
