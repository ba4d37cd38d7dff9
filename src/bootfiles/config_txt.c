#include "bootshift/bootfiles/config_txt.h"

#include "bootshift/base/error.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    LINE_LIMIT = 98, /* the firmware ignores the rest of a line */
    SETTING_LIMIT = 5000,
    FILE_LIMIT = 100,
    DEPTH_LIMIT = 16,
};
#define FILTER_KEY "["

/* Each model also sees the sections of the one after it. */
static const char *const relatives[][2] = {
    {"pi3+", "pi3"},  {"pi400", "pi4"}, {"pi500", "pi5"}, {"cm0", "pi02"}, {"cm1", "pi1"},   {"cm3", "pi3"},
    {"cm3+", "pi3+"}, {"cm4", "pi4"},   {"cm4s", "pi4"},  {"cm5", "pi5"},  {"pi02", "pi0w"}, {"pi0w", "pi0"},
};

struct reading {
    config_loader *load;
    void *context;
    struct config *out;
    struct config_filter filter;
    unsigned files;
};

/* Filters of one type replace each other, and those of different types all have to hold. */
static void take_filter(struct config_filter *filter, char *name)
{
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (streq(name, "all"))
        *filter = (struct config_filter){0};
    else if (streq(name, "none"))
        filter->none = true;
    else if (streq(name, "tryboot"))
        filter->tryboot = true;
    else if (starts_with(name, "boot_partition="))
        filter->boot_partition = (unsigned)strtoul(name + strlen("boot_partition="), NULL, 0);
    else if ((starts_with(name, "pi") || starts_with(name, "cm")) && isdigit((unsigned char)name[2]))
        COPY_STRING(filter->model, name);
    else
        COPY_STRING(filter->other, name);
}

static int add_setting(struct reading *reading, struct config_setting setting, const char *path)
{
    setting.file = xstrdup(path);
    setting.filter = reading->filter;
    *LIST_APPEND(reading->out) = setting;
    if (reading->out->count > SETTING_LIMIT)
        return refuse("config.txt has more than the limit of %d settings", SETTING_LIMIT);
    return 0;
}

static int add_parameters(struct reading *reading, const char *path, const struct text *text,
                          struct span line, struct span list)
{
    while (list.length) {
        struct span whole, name, value;
        span_split(text, list, ',', &whole, &list);
        bool has_value = span_split(text, span_trim(text, whole), '=', &name, &value);
        struct config_setting setting = {
            .key = xformat("dtparam=%.*s", (int)name.length, text->data + name.start),
            .value = has_value ? span_copy(text, value) : xstrdup("on"),
            .line = line,
            .whole = whole};
        TRY(add_setting(reading, setting, path));
    }
    return 0;
}

static int read_file(struct reading *reading, const char *name, unsigned depth);

static int take_line(struct reading *reading, const char *path, const struct text *text, struct span line,
                     unsigned depth)
{
    struct span seen = {line.start, line.length < LINE_LIMIT ? line.length : LINE_LIMIT}, value, after;
    struct config_setting setting = {.line = line, .whole = line};
    if (text->data[line.start] == '[') {
        span_split(text, span_between(seen.start + 1, span_end(seen)), ']', &value, &after);
        setting.key = xstrdup(FILTER_KEY);
        setting.value = span_copy(text, span_trim(text, value));
        take_filter(&reading->filter, setting.value);
        return add_setting(reading, setting, path);
    }
    size_t length = strcspn(text->data + seen.start, "= \t\r\n");
    struct span key = {seen.start, length < seen.length ? length : seen.length};
    struct span rest = span_trim(text, span_between(span_end(key), span_end(seen)));
    if (span_starts_with(text, rest, "="))
        rest = span_between(rest.start + 1, span_end(rest));
    next_word(text, &rest, "", &value);
    if (span_is(text, key, "dtparam") || span_is(text, key, "device_tree_param"))
        return add_parameters(reading, path, text, line, value);
    if (span_is(text, key, "include")) {
        AUTO_FREE char *included = span_copy(text, value);
        return read_file(reading, included, depth + 1);
    }
    setting.key = span_is(text, key, "ramfsfile") ? xstrdup("initramfs") : span_copy(text, key);
    setting.value = span_copy(text, span_unquote(text, value));
    return add_setting(reading, setting, path);
}

static int read_file(struct reading *reading, const char *name, unsigned depth)
{
    if (depth == DEPTH_LIMIT || ++reading->files > FILE_LIMIT)
        return with_remedy(
            refuse("%s is part of an include loop in config.txt, or past the limit of %d files or %d levels",
                   name, FILE_LIMIT, DEPTH_LIMIT),
            "Remove the include line that leads back.");
    AUTO_FREE char *path = xformat("/%s", name + strspn(name, "/"));
    AUTO(text_free) struct text text = {0};
    struct span line;
    TRY(reading->load(reading->context, path, &text));
    for (size_t position = 0; next_line(&text, &position, &line);)
        TRY(take_line(reading, path, &text, line, depth));
    return 0;
}

int config_read(const char *path, config_loader *load, void *context, struct config *out)
{
    return read_file(&(struct reading){.load = load, .context = context, .out = out}, path, 0);
}

void config_free(struct config *config)
{
    FOR_EACH (setting, config) {
        free(setting->key);
        free(setting->value);
        free(setting->file);
    }
    free(config->items);
    *config = (struct config){0};
}

static bool sees(const char *model, const char *section)
{
    for (size_t i = 0; i < COUNT_OF(relatives) && !streq(model, section); i++)
        if (streq(relatives[i][0], model))
            return sees(relatives[i][1], section);
    return streq(model, section);
}

bool config_applies(const struct config_filter *filter, const struct config_filter *view)
{
    return (!filter->none || view->none) && (!filter->tryboot || view->tryboot) &&
           (!*filter->model || sees(view->model, filter->model)) &&
           (!*filter->other || streq(filter->other, view->other)) &&
           (!filter->boot_partition || filter->boot_partition == view->boot_partition);
}

const char *config_get(const struct config *config, const struct config_filter *view, const char *key)
{
    const char *value = NULL;
    FOR_EACH (setting, config)
        if (strcasecmp(setting->key, key) == 0 && config_applies(&setting->filter, view))
            value = setting->value;
    return value;
}

void config_remove(struct text *text, const struct config_setting *setting)
{
    struct span whole = setting->whole;
    bool is_listed = whole.start != setting->line.start;
    if (is_listed && text->data[whole.start - 1] == ',')
        text_splice(text, span_between(whole.start - 1, span_end(whole)), "");
    else if (is_listed && text->data[span_end(whole)] == ',')
        text_splice(text, span_between(whole.start, span_end(whole) + 1), "");
    else
        text_remove_line(
            text, (struct span){setting->line.start, strcspn(text->data + setting->line.start, "\r\n")});
}

void config_append(struct text *text, const struct config *config, const char *line)
{
    if (config->count &&
        !config_applies(&config->items[config->count - 1].filter, &(struct config_filter){0}))
        text_add_line(text, "[all]");
    text_add_line(text, line);
}
