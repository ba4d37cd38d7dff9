/* config.txt: KEY=value and "keyword value" lines, under [filters]. */
#include "bootshift/bootfiles/scan.h"

#include <string.h>

bool config_txt_next(const struct text *text, size_t *position, struct assignment *setting)
{
    struct span line, name, value, after;
    if (!next_line(text, position, &line))
        return false;
    if (text->data[line.start] == '[') {
        name = (struct span){line.start, 1};
        span_split(text, span_between(line.start + 1, span_end(line)), ']', &value, &after);
    } else {
        size_t length = strcspn(text->data + line.start, "= \t\r\n");
        name = (struct span){line.start, length < line.length ? length : line.length};
        value = span_trim(text, span_between(span_end(name), span_end(line)));
        if (span_starts_with(text, value, "="))
            value = span_between(value.start + 1, span_end(value));
    }
    *setting = (struct assignment){.line = line, .name = name, .value = span_trim(text, value)};
    return true;
}

struct search {
    bool found;
    bool is_conditional;   /* the line that was found */
    bool ends_conditional; /* the file */
    struct span line, value;
};

static struct search find_last(const struct text *text, const char *key)
{
    struct search result = {0};
    AUTO_FREE char *prefix = xformat("%s=", key);
    struct assignment setting;
    for (size_t position = 0; config_txt_next(text, &position, &setting);) {
        if (span_is(text, setting.name, "["))
            result.ends_conditional = !span_is(text, setting.value, "all");
        if (!span_starts_with(text, setting.line, prefix))
            continue;
        result.found = true;
        result.is_conditional = result.ends_conditional;
        result.line = setting.line;
        result.value = span_between(setting.line.start + strlen(prefix), span_end(setting.line));
    }
    return result;
}

char *config_txt_get(const struct text *text, const char *key)
{
    struct search last = find_last(text, key);
    return last.found ? span_copy(text, span_trim(text, last.value)) : NULL;
}

void config_txt_set(struct text *text, const char *key, const char *value)
{
    struct search last = find_last(text, key);
    if (!value) {
        for (; last.found; last = find_last(text, key))
            text_remove_line(text, last.line);
    } else if (last.found && !last.is_conditional) {
        text_splice(text, last.value, value);
    } else {
        if (last.ends_conditional)
            text_add_line(text, "[all]");
        AUTO_FREE char *line = xformat("%s=%s", key, value);
        text_add_line(text, line);
    }
}
