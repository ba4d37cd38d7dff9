/* What the parsers share: lines and words as spans of a text. */
#pragma once

#include "bootshift/base/text.h"

struct span {
    size_t start, length;
};

static inline size_t span_end(struct span span)
{
    return span.start + span.length;
}

static inline struct span span_between(size_t start, size_t end)
{
    return (struct span){start, end - start};
}

/* Comparisons ignore case. */
bool span_is(const struct text *text, struct span span, const char *string);
bool span_is_any(const struct text *text, struct span span, const char *const *null_terminated);
bool span_starts_with(const struct text *text, struct span span, const char *prefix);
bool spans_equal(const struct text *text, struct span a, struct span b);
char *span_copy(const struct text *text, struct span span);
struct span span_trim(const struct text *text, struct span span);
struct span span_unquote(const struct text *text, struct span span);
/* Splits at the first `separator`. Without one, `before` is all and `after` is empty. */
bool span_split(const struct text *text, struct span span, char separator, struct span *before,
                struct span *after);

/* The next line that is neither blank nor a comment, trimmed. Start with *position at 0. */
bool next_line(const struct text *text, size_t *position, struct span *line);
/* Takes a word off the front of `rest`. Any of `quotes` holds a word together. */
bool next_word(const struct text *text, struct span *rest, const char *quotes, struct span *word);

void text_splice(struct text *text, struct span span, const char *replacement);
/* With the line ending that the text already uses. */
void text_add_line(struct text *text, const char *line);
void text_remove_line(struct text *text, struct span line);
