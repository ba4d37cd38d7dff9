#include "bootshift/bootfiles/scan.h"

#include <string.h>
#include <strings.h>

#define BOM "\xef\xbb\xbf"

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* NUL and Ctrl-Z pad files that came from flash or from DOS. */
static bool is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

bool span_starts_with(const struct text *text, struct span span, const char *prefix)
{
    size_t length = strlen(prefix);
    return span.length >= length && strncasecmp(text_string(text) + span.start, prefix, length) == 0;
}

bool span_is(const struct text *text, struct span span, const char *string)
{
    return span.length == strlen(string) && span_starts_with(text, span, string);
}

bool span_is_any(const struct text *text, struct span span, const char *const *null_terminated)
{
    for (; *null_terminated; null_terminated++)
        if (span_is(text, span, *null_terminated))
            return true;
    return false;
}

bool spans_equal(const struct text *text, struct span a, struct span b)
{
    const char *data = text_string(text);
    return a.length == b.length && strncasecmp(data + a.start, data + b.start, a.length) == 0;
}

char *span_copy(const struct text *text, struct span span)
{
    return xstrndup(text_string(text) + span.start, span.length);
}

struct span span_trim(const struct text *text, struct span span)
{
    size_t start = span.start, end = span_end(span);
    while (start < end && is_blank(text->data[start]))
        start++;
    while (end > start && is_blank(text->data[end - 1]))
        end--;
    return span_between(start, end);
}

struct span span_unquote(const struct text *text, struct span span)
{
    if (span.length < 2)
        return span;
    const char *first = text->data + span.start;
    if ((*first != '"' && *first != '\'') || first[span.length - 1] != *first)
        return span;
    return (struct span){span.start + 1, span.length - 2};
}

bool span_split(const struct text *text, struct span span, char separator, struct span *before,
                struct span *after)
{
    const char *data = text_string(text), *found = memchr(data + span.start, separator, span.length);
    size_t at = found ? (size_t)(found - data) : span_end(span);
    *before = span_between(span.start, at);
    *after = span_between(found ? at + 1 : at, span_end(span));
    return found != NULL;
}

bool next_line(const struct text *text, size_t *position, struct span *line)
{
    if (*position == 0 && starts_with(text_string(text), BOM))
        *position = strlen(BOM);
    while (*position < text->size) {
        size_t start = *position, end = start;
        while (end < text->size && !is_line_end(text->data[end]))
            end++;
        *position = end + 1;
        *line = span_trim(text, span_between(start, end));
        if (line->length && text->data[line->start] != '#')
            return true;
    }
    return false;
}

bool next_word(const struct text *text, struct span *rest, const char *quotes, struct span *word)
{
    size_t start = rest->start, limit = span_end(*rest);
    while (start < limit && is_blank(text->data[start]))
        start++;
    size_t end = start;
    for (; end < limit && !is_blank(text->data[end]); end++) {
        const char *here = text->data + end;
        const char *closing = strchr(quotes, *here) ? memchr(here + 1, *here, limit - end - 1) : NULL;
        if (closing)
            end = (size_t)(closing - text->data);
    }
    *word = span_between(start, end);
    *rest = span_between(end, limit);
    return word->length > 0;
}

void text_splice(struct text *text, struct span span, const char *replacement)
{
    struct text result = {0};
    text_add(&result, text_string(text), span.start);
    text_add_string(&result, replacement);
    text_add(&result, text_string(text) + span_end(span), text->size - span_end(span));
    text_free(text);
    *text = result;
}

void text_add_line(struct text *text, const char *line)
{
    const char *ending = strstr(text_string(text), "\r\n") ? "\r\n" : "\n";
    if (text->size && !is_line_end(text->data[text->size - 1]))
        text_add_string(text, ending);
    text_format(text, "%s%s", line, ending);
}

void text_remove_line(struct text *text, struct span line)
{
    size_t start = line.start, end = span_end(line);
    while (start && (text->data[start - 1] == ' ' || text->data[start - 1] == '\t'))
        start--;
    while (end < text->size && !is_line_end(text->data[end]))
        end++;
    end += end < text->size && text->data[end] == '\r';
    end += end < text->size && text->data[end] == '\n';
    text_splice(text, span_between(start, end), "");
}
