#include "bootshift/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *text_extend(struct text *text, size_t size)
{
    if (text->size + size >= text->capacity) {
        text->capacity = text->size + text->size / 2 + size + 16;
        text->data = xrealloc(text->data, text->capacity);
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_add(struct text *text, const void *data, size_t size)
{
    char *room = text_extend(text, size);
    if (size)
        memcpy(room, data, size);
}

void text_add_string(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

void text_vformat(struct text *text, const char *format, va_list arguments)
{
    int saved = errno;
    char *formatted = NULL;
    int length = vasprintf(&formatted, format, arguments);
    if (length < 0)
        abort();
    text_add(text, formatted, (size_t)length);
    free(formatted);
    errno = saved;
}

void text_format(struct text *text, const char *format, ...)
{
    TEXT_ADD_ARGUMENTS(text, format);
}

size_t utf8_length(const char *string)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf8   ? 0
                    : bytes[0] >= 0xf0 ? 4
                    : bytes[0] >= 0xe0 ? 3
                    : bytes[0] >= 0xc0 ? 2
                                       : 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

unsigned control_character(const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    size_t length = utf8_length(string);
    unsigned point = length == 1   ? bytes[0]
                     : length == 2 ? (bytes[0] & 0x1fU) << 6 | (bytes[1] & 0x3fU)
                     : length == 3 ? (bytes[0] & 0x0fU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU)
                                   : 0;
    bool breaks_or_reverses = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return point < 0x20 || (point >= 0x7f && point < 0xa0) || breaks_or_reverses ? point : 0;
}

void text_add_printable(struct text *text, const char *string)
{
    text_extend(text, 0);
    while (*string) {
        size_t length = utf8_length(string);
        if (length == 0 || control_character(string)) {
            text_format(text, "\\x%02x", (unsigned char)*string);
            length = 1;
        } else {
            text_add(text, string, length);
        }
        string += length;
    }
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

bool text_equal(const struct text *a, const struct text *b)
{
    return a->size == b->size && memcmp(text_string(a), text_string(b), a->size) == 0;
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

static void strings_take(struct strings *list, char *string)
{
    if (list->count == 0)
        list->items = list_grow(list->items, 0, sizeof(char *));
    list->items = list_grow(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = string;
}

void strings_add(struct strings *list, const char *string)
{
    strings_take(list, xstrdup(string));
}

void strings_format(struct strings *list, const char *format, ...)
{
    struct text text = {0};
    TEXT_ADD_ARGUMENTS(&text, format);
    strings_take(list, text.data);
}

void strings_add_all(struct strings *list, const char *const *null_terminated)
{
    for (; null_terminated && *null_terminated; null_terminated++)
        strings_add(list, *null_terminated);
}

void strings_append(struct strings *list, const struct strings *more)
{
    FOR_EACH (string, more)
        strings_add(list, *string);
}

void strings_split(struct strings *list, const char *string, const char *separators)
{
    while (*(string += strspn(string, separators))) {
        size_t length = strcspn(string, separators);
        strings_take(list, xstrndup(string, length));
        string += length;
    }
}

bool strings_contain(const struct strings *list, const char *string)
{
    FOR_EACH (item, list)
        if (streq(*item, string))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(char *), compare_strings);
}

char *strings_join(const struct strings *list, const char *separator)
{
    struct text joined = {0};
    text_extend(&joined, 0);
    FOR_EACH (item, list)
        text_format(&joined, "%s%s", item == list->items ? "" : separator, *item);
    return joined.data;
}

void strings_free(struct strings *list)
{
    FOR_EACH (item, list)
        free(*item);
    free(list->items);
    *list = (struct strings){0};
}

bool streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && streq(string + length - suffix_length, suffix);
}

char *trim(char *string)
{
    size_t start = 0, end = strlen(string);
    while (end > 0 && isspace((unsigned char)string[end - 1]))
        end--;
    while (start < end && isspace((unsigned char)string[start]))
        start++;
    memmove(string, string + start, end - start);
    string[end - start] = '\0';
    return string;
}

void copy_string(char *destination, size_t size, const char *source)
{
    size_t length = source ? strnlen(source, size - 1) : 0;
    if (length)
        memmove(destination, source, length);
    memset(destination + length, 0, size - length);
}
