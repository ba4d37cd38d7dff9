/* The kernel's command line, in a file of its own or inside another. */
#include "bootfiles/parsers.h"
#include "bootshift/base/run.h"
#include "bootshift/bootfiles/formats.h"

#include <string.h>

void cmdline_lists(const struct text *text, struct argument_lists *out)
{
    struct span line;
    bool is_later = false; /* the firmware reads one line */
    for (size_t position = 0; next_line(text, &position, &line); is_later = true)
        *LIST_APPEND(out) = (struct argument_list){.span = line, .dormant = is_later};
}

bool next_argument(const struct text *text, struct span *rest, struct span *whole, struct span *name,
                   struct span *value)
{
    if (!next_word(text, rest, "\"", whole) || text->data[whole->start] == '#')
        return false;
    span_split(text, span_unquote(text, *whole), '=', name, value);
    return true;
}

static enum role role_of(const struct text *text, struct span name)
{
    if (span_is(text, name, "root"))
        return ROLE_ROOT;
    if (span_is_any(text, name, ARGV("boot", "dev", "imgpart", "bootpart")))
        return ROLE_IMAGE;
    if (span_is_any(text, name, ARGV("disk", "datapart")))
        return ROLE_DATA;
    return span_is(text, name, "resume") ? ROLE_RESUME : ROLE_OTHER;
}

void arguments_mentions(const struct text *text, const struct argument_list *list, struct mentions *out)
{
    size_t last_root = SIZE_MAX;
    struct span rest = list->span, whole, name, value;
    while (next_argument(text, &rest, &whole, &name, &value)) {
        /* In a script, a command may end right after the value. */
        while (value.length && text->data[span_end(value) - 1] == ';')
            value.length--;
        /* postmarketOS's initramfs goes by this, and not by root=. */
        if (value.length && span_is(text, name, "pmos_root_uuid"))
            *LIST_APPEND(out) =
                (struct mention){value, ROLE_ROOT, SPELLING_BARE_UUID, list->dormant, list->name, 0};
        enum role role = role_of(text, name);
        struct span bare = span_unquote(text, value);
        if (!value.length || (role == ROLE_OTHER && !span_starts_with(text, bare, "UUID=") &&
                              !span_starts_with(text, bare, "PARTUUID=")))
            continue;
        if (role == ROLE_ROOT) {
            if (last_root != SIZE_MAX)
                out->items[last_root].dormant = true;
            last_root = out->count;
        }
        *LIST_APPEND(out) = (struct mention){value, role, SPELLING_PLAIN, list->dormant, list->name, 0};
    }
}

/* The kernel takes '-' and '_' for the same. */
static bool is_named(const struct text *text, struct span span, const char *name)
{
    if (span.length != strlen(name))
        return false;
    for (size_t i = 0; i < span.length; i++) {
        char c = text->data[span.start + i];
        if (c != name[i] && !((c == '-' || c == '_') && (name[i] == '-' || name[i] == '_')))
            return false;
    }
    return true;
}

char *arguments_get(const struct text *text, struct span list, const char *name)
{
    struct span whole, key, value, last = {0};
    bool found = false;
    while (next_argument(text, &list, &whole, &key, &value))
        if (is_named(text, key, name)) {
            found = true;
            last = value;
        }
    return found ? span_copy(text, span_unquote(text, last)) : NULL;
}

void arguments_set(struct text *text, struct span list, const char *name, const char *value)
{
    AUTO_FREE char *argument = value ? xformat("%s%s%s", name, *value ? "=" : "", value) : NULL;
    struct text result = {0};
    const char *data = text_string(text);
    text_add(&result, data, list.start);

    size_t done = list.start;
    bool placed = false, kept_any = false, is_first = true;
    struct span rest = list, whole, key, old;
    for (; next_argument(text, &rest, &whole, &key, &old); done = span_end(whole), is_first = false) {
        bool matches = is_named(text, key, name);
        if (matches && (!argument || placed))
            continue;
        if (kept_any || is_first)
            text_add(&result, data + done, whole.start - done);
        if (matches)
            text_add_string(&result, argument);
        else
            text_add(&result, data + whole.start, whole.length);
        placed |= matches;
        kept_any = true;
    }
    if (argument && !placed)
        text_format(&result, "%s%s", kept_any ? " " : "", argument);
    text_add(&result, data + done, text->size - done);
    text_free(text);
    *text = result;
}
