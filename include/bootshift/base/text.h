/* Growing byte strings and lists of strings. {0} is the empty value of each. */
#pragma once

#include "bootshift/base/memory.h"

#include <stdarg.h>

/* May hold NULs; is always followed by one. */
struct text {
    char *data;
    size_t size;
    size_t capacity;
};

void text_add(struct text *text, const void *data, size_t size);
void text_add_string(struct text *text, const char *string);
void text_format(struct text *text, const char *format, ...) PRINTF(2);
void text_vformat(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* Inside a printf-like function: formats its own arguments onto `text`. */
#define TEXT_ADD_ARGUMENTS(text, format)                                                                     \
    do {                                                                                                     \
        va_list arguments_;                                                                                  \
        va_start(arguments_, format);                                                                        \
        text_vformat(text, format, arguments_);                                                              \
        va_end(arguments_);                                                                                  \
    } while (0)
/*
 * For all text that leaves the program. It adds one line of valid UTF-8: invalid bytes and control
 * characters, newlines too, become \xNN. Doing it twice changes nothing.
 */
void text_add_printable(struct text *text, const char *string);
/* The code point at the start of `string`, if a terminal would act on it instead of showing it; else 0. */
unsigned control_character(const char *string);
/* The length of the valid UTF-8 character at the start of `string`, or 0. */
size_t utf8_length(const char *string);
const char *text_string(const struct text *text); /* never NULL */
bool text_equal(const struct text *a, const struct text *b);
void text_free(struct text *text);

/* Owns its strings. items[count] is NULL once there is an item, so it serves as an argument vector. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *list, const char *string);
void strings_format(struct strings *list, const char *format, ...) PRINTF(2);
void strings_add_all(struct strings *list, const char *const *null_terminated);
void strings_append(struct strings *list, const struct strings *more);
#define STRINGS_ADD(list, ...) strings_add_all(list, (const char *const[]){__VA_ARGS__, NULL})
/* Appends the non-empty pieces of `string` that lie between any of `separators`. */
void strings_split(struct strings *list, const char *string, const char *separators);
bool strings_contain(const struct strings *list, const char *string);
void strings_sort(struct strings *list);
char *strings_join(const struct strings *list, const char *separator);
void strings_free(struct strings *list);

bool streq(const char *a, const char *b); /* false where either is NULL */
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
char *trim(char *string); /* in place; returns `string` */
/* Cuts `source` to fit. */
void copy_string(char *destination, size_t size, const char *source);
#define COPY_STRING(array, source) copy_string(array, sizeof(array), source)
