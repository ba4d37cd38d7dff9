#include "bootshift/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *or_die(void *memory)
{
    static const char message[] = "bootshift: out of memory\n";
    if (memory)
        return memory;
    ssize_t written = write(STDERR_FILENO, message, sizeof(message) - 1);
    (void)written; /* there is nowhere left to report it */
    _exit(1);
}

void *xalloc(size_t size)
{
    return or_die(calloc(1, size ? size : 1));
}

void *xalloc_aligned(size_t size)
{
    void *memory = NULL;
    return memset(or_die(posix_memalign(&memory, 4096, size ? size : 1) ? NULL : memory), 0, size);
}

void *xrealloc(void *memory, size_t size)
{
    return or_die(realloc(memory, size ? size : 1));
}

char *xstrdup(const char *string)
{
    return or_die(strdup(string));
}

char *xstrndup(const char *string, size_t length)
{
    return or_die(strndup(string, length));
}

char *xformat(const char *format, ...)
{
    char *formatted;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    return or_die(length < 0 ? NULL : formatted);
}

void *list_grow(void *items, size_t count, size_t item_size)
{
    /* The capacity is implied: twice the last power of two that `count` reached. */
    if ((count & (count - 1)) == 0)
        items = or_die(reallocarray(items, count ? 2 * count : 1, item_size));
    memset((char *)items + count * item_size, 0, item_size);
    return items;
}

void free_pointer(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
    *(void **)pointer_to_pointer = NULL;
}

void close_descriptor(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int take_descriptor(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

bool is_all_zero(const void *data, size_t size)
{
    const char *bytes = data;
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}
