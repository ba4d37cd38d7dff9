/* Allocation that cannot fail, growing arrays, and release at the end of a scope. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* AUTO(text_free) struct text t = {0}; calls text_free(&t) on every way out of the scope. */
#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(free_pointer)
#define AUTO_CLOSE AUTO(close_descriptor)

/* A list is any struct with `items` and `count`; {0} is the empty one. Yields the new, zeroed item. */
#define LIST_APPEND(list)                                                                                    \
    ((list)->items = list_grow((list)->items, (list)->count, sizeof(__typeof__(*(list)->items))),            \
     &(list)->items[(list)->count++])
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH(item, list)                                                                                 \
    for (__typeof__(*(list)->items) *item = (list)->items;                                                   \
         (list)->count && item < (list)->items + (list)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These end the process when memory runs out. That is as safe as SIGKILL, which every step must survive. */
void *xalloc(size_t size) __attribute__((returns_nonnull));         /* zeroed */
void *xalloc_aligned(size_t size) __attribute__((returns_nonnull)); /* zeroed, fit for O_DIRECT */
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *string) __attribute__((returns_nonnull));
char *xstrndup(const char *string, size_t length) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
void *list_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));

void free_pointer(void *pointer_to_pointer);
/* Ignores close's result: flush and check a written descriptor with close_written(). */
void close_descriptor(int *fd);
/* Takes it out of AUTO_CLOSE's care. */
int take_descriptor(int *fd);
bool is_all_zero(const void *data, size_t size);
