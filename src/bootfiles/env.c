/* NAME=value files: U-Boot's environment text, and settings that a shell reads. */
#include "bootfiles/parsers.h"
#include "bootshift/bootfiles/formats.h"

#include <string.h>

/* No real file comes near this, and it keeps the search for overridden lines linear. */
#define OVERRIDE_REACH 1000

static bool parse_line(enum format format, const struct text *text, struct span line, struct assignment *out)
{
    struct span rest = line, word;
    if (format == FORMAT_SHELL && next_word(text, &rest, "", &word) && span_is(text, word, "export"))
        rest = span_trim(text, rest);
    else
        rest = line;
    struct span name, value;
    if (!span_split(text, rest, '=', &name, &value))
        return false;
    value = span_trim(text, value);
    if (format == FORMAT_SHELL) {
        rest = value;
        next_word(text, &rest, "\"'", &value);
    }
    *out = (struct assignment){line, span_trim(text, name), span_unquote(text, value), false};
    return true;
}

void env_assignments(enum format format, const struct text *text, struct assignments *out)
{
    struct span line;
    struct assignment found;
    for (size_t position = 0; next_line(text, &position, &line);) {
        if (!parse_line(format, text, line, &found))
            continue;
        /* A="$A more" adds to the earlier value. */
        bool replaces = !memchr(text->data + found.value.start, '$', found.value.length);
        for (size_t back = 1; replaces && back <= out->count && back <= OVERRIDE_REACH; back++)
            if (spans_equal(text, out->items[out->count - back].name, found.name))
                out->items[out->count - back].dormant = true;
        *LIST_APPEND(out) = found;
    }
}

static bool find_last(enum format format, const struct text *text, const char *name, struct assignment *last)
{
    bool found = false;
    struct span line;
    struct assignment each;
    for (size_t position = 0; next_line(text, &position, &line);)
        if (parse_line(format, text, line, &each) && span_is(text, each.name, name)) {
            *last = each;
            found = true;
        }
    return found;
}

char *env_get(enum format format, const struct text *text, const char *name)
{
    struct assignment last;
    return find_last(format, text, name, &last) ? span_copy(text, last.value) : NULL;
}

void env_set(enum format format, struct text *text, const char *name, const char *value)
{
    struct assignment last;
    if (!value) {
        while (find_last(format, text, name, &last))
            text_remove_line(text, last.line);
        return;
    }
    bool found = find_last(format, text, name, &last);
    bool is_quoted = found && strchr("\"'", text->data[last.value.start - 1]);
    const char *quote = format == FORMAT_SHELL && !is_quoted && strpbrk(value, " \t") ? "\"" : "";
    AUTO_FREE char *written = xformat("%s%s%s%s%s", found ? "" : name, found ? "" : "=", quote, value, quote);
    if (found)
        text_splice(text, last.value, written);
    else
        text_add_line(text, written);
}
