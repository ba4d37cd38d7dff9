/* fstab and crypttab. libmount reads the first, but gives no positions and does not keep the layout. */
#include "bootfiles/parsers.h"
#include "bootshift/bootfiles/formats.h"

#include <string.h>

static struct fstab_entry entry_of(const struct text *text, struct span line)
{
    struct fstab_entry entry;
    next_word(text, &line, "\"'", &entry.source);
    next_word(text, &line, "\"", &entry.mount_point);
    next_word(text, &line, "", &entry.type);
    next_word(text, &line, "", &entry.options);
    return entry;
}

struct fstab_entry fstab_entry_at(const struct text *text, size_t start)
{
    struct span line = {start, 0};
    next_line(text, &start, &line);
    return entry_of(text, line);
}

static bool is_octal(char c)
{
    return c >= '0' && c <= '7';
}

char *fstab_path(const struct text *text, struct span field)
{
    char *path = span_copy(text, span_unquote(text, field)), *to = path;
    for (const char *from = path; *from; to++) {
        if (from[0] == '\\' && is_octal(from[1]) && is_octal(from[2]) && is_octal(from[3])) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    while (to > path + 1 && to[-1] == '/')
        to--;
    *to = '\0';
    return path;
}

char *option_find(const char *options, const char *name)
{
    AUTO(strings_free) struct strings list = {0};
    strings_split(&list, options, ",");
    size_t length = strlen(name);
    FOR_EACH (option, &list)
        if (starts_with(*option, name) && (!(*option)[length] || (*option)[length] == '='))
            return xstrdup(*option + length + ((*option)[length] == '='));
    return NULL;
}

void fstab_mentions(const struct text *text, struct mentions *out)
{
    struct span line;
    for (size_t position = 0; next_line(text, &position, &line);) {
        struct fstab_entry entry = entry_of(text, line);
        if (!entry.mount_point.length)
            continue;
        AUTO_FREE char *mount_point = fstab_path(text, entry.mount_point);
        *LIST_APPEND(out) = (struct mention){.span = entry.source,
                                             .role = streq(mount_point, "/") ? ROLE_ROOT : ROLE_MOUNT,
                                             .spelling = SPELLING_FSTAB};
    }
}

void crypttab_mentions(const struct text *text, struct mentions *out)
{
    struct span line, name, device;
    for (size_t position = 0; next_line(text, &position, &line);)
        if (next_word(text, &line, "", &name) && next_word(text, &line, "\"", &device))
            *LIST_APPEND(out) =
                (struct mention){.span = device, .role = ROLE_OTHER, .spelling = SPELLING_FSTAB};
}

struct crypttab_entry crypttab_entry_around(const struct text *text, struct span source)
{
    struct crypttab_entry entry = {0};
    size_t start = source.start;
    while (start && text->data[start - 1] != '\n')
        start--;
    next_line(text, &start, &entry.line);
    struct span rest = entry.line;
    next_word(text, &rest, "", &entry.name);
    rest = span_between(span_end(source), span_end(entry.line));
    if (!next_word(text, &rest, "\"", &entry.key))
        entry.key = (struct span){span_end(entry.line), 0};
    return entry;
}
