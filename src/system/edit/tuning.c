#include "bootshift/system/tuning.h"

#include "bootshift/base/error.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define QUIRKS_ARGUMENT "usb-storage.quirks"
#define QUIRKS_VARIABLE "usbstoragequirks"

/* Each directory stands for a partition: first the root, then where boot files may be, the likeliest first.
 */
static const char *const places[] = {"", BOOT_MOUNT_POINTS};

int chain_survey_mounted(const char *root, struct boot_chain *out)
{
    struct table *table = xalloc(sizeof(*table));
    struct strings paths = {0};
    const char *directories[COUNT_OF(places)];
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct stat status;
        strings_format(&paths, "%s%s", root, places[i]);
        bool is_there = (i ? lstat : stat)(paths.items[i], &status) == 0 && S_ISDIR(status.st_mode);
        directories[i] = is_there ? paths.items[i] : NULL;
        table->items[table->count++].number = (unsigned)i + 1;
    }
    *out = (struct boot_chain){.has_system = true, .root = 1, .details = xalloc(sizeof(*out->details))};
    *out->details = (struct chain_details){.volumes = volumes_over_directories(table, directories),
                                           .table = table,
                                           .own_table = table,
                                           .directories = paths,
                                           .subvolume = xstrdup("")};
    for (unsigned number = 2; number <= table->count && !out->boot; number++) {
        TRY(chain_add_config_txt(out, number));
        TRY(chain_add_loader_files(out, number, ""));
        out->boot = out->details->files.count ? number : 0;
    }
    TRY(chain_settle_loaders(out));
    return chain_add_system_files(out);
}

struct volumes *chain_volumes(const struct boot_chain *chain)
{
    return chain->details->volumes;
}

static const struct chain_file *loader_file(const struct boot_chain *chain, enum format format)
{
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && file->format == format && !file->dormant &&
            !ends_with(file->path, "/config.ini"))
            return file;
    return NULL;
}

bool chain_loader_file(const struct boot_chain *chain, enum format format, struct loader_file *out)
{
    const struct chain_file *file = loader_file(chain, format);
    if (file)
        *out = (struct loader_file){file->partition, file->path, &file->text};
    return file != NULL;
}

/* Armbian's and DietPi's scripts build the command line from an environment file. */
const struct chain_file *chain_environment(const struct boot_chain *chain)
{
    const struct chain_file *env = loader_file(chain, FORMAT_ENV),
                            *script = loader_file(chain, FORMAT_SCRIPT);
    if (!env || loader_file(chain, FORMAT_CMDLINE))
        return NULL;
    AUTO_FREE char *rootdev = env_get(FORMAT_ENV, &env->text, "rootdev");
    return rootdev || (script && strstr(text_string(&script->text), "extraargs")) ? env : NULL;
}

static bool has_quirks_variable(const struct boot_chain *chain, const struct chain_file *env,
                                const char *name)
{
    const struct chain_file *script = loader_file(chain, FORMAT_SCRIPT);
    return streq(name, QUIRKS_ARGUMENT) && (strstr(text_string(&env->text), QUIRKS_VARIABLE) ||
                                            (script && strstr(text_string(&script->text), QUIRKS_VARIABLE)));
}

/* A script has many variables; the command line is in the one that gives the root. */
static bool is_command_line(const struct chain_file *file, const struct argument_list *list)
{
    if (file->format == FORMAT_CMDLINE)
        return !list->dormant;
    if (!list->name.length)
        return true;
    AUTO_FREE char *root = arguments_get(&file->text, list->span, "root");
    return root && !span_is(&file->text, list->name, "U_BOOT_ROOT");
}

static char *variable_argument(const struct chain_file *file, const char *variable, const char *name)
{
    AUTO_FREE char *words = env_get(file->format, &file->text, variable);
    const struct text text = {.data = words, .size = words ? strlen(words) : 0};
    return arguments_get(&text, (struct span){0, text.size}, name);
}

char *chain_argument(const struct boot_chain *chain, const char *name)
{
    const struct chain_file *env = chain_environment(chain);
    if (env) {
        char *value = variable_argument(env, "extraargs", name);
        return !value && has_quirks_variable(chain, env, name)
                   ? env_get(FORMAT_ENV, &env->text, QUIRKS_VARIABLE)
                   : value;
    }
    FOR_EACH (file, &chain->details->files) {
        AUTO(argument_lists_free) struct argument_lists lists = {0};
        file_live_arguments(file, &lists);
        FOR_EACH (list, &lists)
            if (is_command_line(file, list))
                return arguments_get(&file->text, list->span, name);
    }
    return NULL;
}

struct change {
    const char *name, *value, *description;
    struct edits *edits;
};

/* `initial` is what the variable counts as while it is not set. */
static void set_in_variable(enum format format, struct text *text, const char *variable, const char *initial,
                            const struct change *change)
{
    AUTO_FREE char *old = env_get(format, text, variable);
    AUTO(text_free) struct text words = {0};
    text_add_string(&words, old ? old : initial);
    arguments_set(&words, (struct span){0, words.size}, change->name, change->value);
    if (old ? !streq(old, words.data) : change->value != NULL)
        env_set(format, text, variable, words.size ? words.data : NULL);
}

static int set_in_environment(const struct boot_chain *chain, const struct chain_file *env,
                              const struct change *change)
{
    AUTO(text_free) struct text text = {0};
    text_add(&text, text_string(&env->text), env->text.size);
    AUTO_FREE char *extra = variable_argument(env, "extraargs", change->name);
    if (!extra && has_quirks_variable(chain, env, change->name))
        env_set(FORMAT_ENV, &text, QUIRKS_VARIABLE, change->value);
    else
        set_in_variable(FORMAT_ENV, &text, "extraargs", "", change);
    return file_edit(env, &text, change->description, change->edits);
}

/* Returns whether the file has a command line. */
static int set_in_lists(const struct chain_file *file, const struct change *change)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    AUTO(text_free) struct text text = {0};
    text_add(&text, text_string(&file->text), file->text.size);
    argument_lists_find(file->format, &file->text, &lists);
    bool found = false;
    for (size_t i = lists.count; i--;)
        if (is_command_line(file, &lists.items[i])) {
            arguments_set(&text, lists.items[i].span, change->name, change->value);
            found = true;
        }
    TRY(file_edit(file, &text, change->description, change->edits));
    return found;
}

static int set_in_system_file(const struct boot_chain *chain, struct argument_setting setting,
                              const struct change *change)
{
    const char *path = setting.path, *variable = setting.variable, *initial = setting.initial;
    AUTO(text_free) struct text text = {0};
    TRY(system_read(chain, path, BOOT_FILE_LIMIT, &text));
    AUTO_FREE char *before = xstrdup(text_string(&text));
    struct span line = {text.size, 0};
    size_t position = 0;
    if (variable)
        set_in_variable(FORMAT_SHELL, &text, variable, initial, change);
    else if (next_line(&text, &position, &line))
        arguments_set(&text, line, change->name, change->value);
    else if (change->value)
        text_format(&text, "%s=%s\n", change->name, change->value);
    if (streq(before, text_string(&text)))
        return 0;
    return system_edit(chain, EDIT_WRITE, path, text_string(&text), change->description, change->edits);
}

int chain_find_argument_setting(const struct boot_chain *chain, struct argument_setting *out)
{
    const struct chain_file *menu_settings = NULL;
    FOR_EACH (file, &chain->details->files) {
        AUTO_FREE char *set =
            file->format == FORMAT_SHELL ? env_get(FORMAT_SHELL, &file->text, "U_BOOT_PARAMETERS") : NULL;
        menu_settings = set && *set ? file : menu_settings;
    }
    AUTO(text_free) struct text hook = {0};
    TRY(system_read(chain, "/etc/kernel/postinst.d/z50-raspi-firmware", BOOT_FILE_LIMIT, &hook));
    *out = (struct argument_setting){.initial = ""};
    if (menu_settings)
        *out = (struct argument_setting){menu_settings->path + strlen(chain->details->subvolume),
                                         "U_BOOT_PARAMETERS", ""};
    else if (system_has(chain, "/etc/kernel/cmdline"))
        out->path = "/etc/kernel/cmdline";
    else if (system_has(chain, "/usr/sbin/u-boot-update"))
        *out = (struct argument_setting){"/etc/default/u-boot", "U_BOOT_PARAMETERS", "ro quiet"};
    else if (system_has(chain, "/etc/default/extlinux"))
        *out = (struct argument_setting){"/etc/default/extlinux", "APPEND", "$APPEND"};
    else if (strstr(text_string(&hook), "raspi-extra-cmdline"))
        out->path = "/etc/default/raspi-extra-cmdline";
    return out->path != NULL;
}

static int set_argument(const struct boot_chain *chain, const char *name, const char *value,
                        bool outlasts_upgrades, struct edits *edits)
{
    AUTO_FREE char *description = value ? xformat("set %s=%s", name, value) : xformat("remove %s", name);
    const struct change change = {name, value, description, edits};
    const struct chain_file *env = chain_environment(chain);
    if (env)
        return set_in_environment(chain, env, &change);
    bool found = false;
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && (outlasts_upgrades || !file->dormant))
            found |= TRY(set_in_lists(file, &change)) && !file->dormant;
    if (!found)
        return with_remedy(refuse("no boot file with the kernel's command line was found"),
                           "Make this change to the command line by hand: %s.", description);
    struct argument_setting setting;
    return outlasts_upgrades && TRY(chain_find_argument_setting(chain, &setting))
               ? set_in_system_file(chain, setting, &change)
               : 0;
}

int chain_set_argument(const struct boot_chain *chain, const char *name, const char *value,
                       struct edits *edits)
{
    return set_argument(chain, name, value, true, edits);
}

int chain_set_loader_argument(const struct boot_chain *chain, const char *name, const char *value,
                              struct edits *edits)
{
    return set_argument(chain, name, value, false, edits);
}
