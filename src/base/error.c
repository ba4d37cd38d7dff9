#include "bootshift/base/error.h"

#include "bootshift/base/text.h"

#include <errno.h>
#include <string.h>

static _Thread_local struct error last;

static _Atomic bool written;

void writing_begins(void)
{
    written = true;
}

bool has_written(void)
{
    return written;
}

int exit_status_of(int status)
{
    if (status >= 0)
        return 0;
    if (status == ERROR_FAULT)
        return 4;
    if (status == ERROR_FAILED || written)
        return 1;
    return status == ERROR_USAGE ? 2 : 3;
}

struct error *error_last(void)
{
    return &last;
}

/* The text is built apart, because an argument may be the previous cause. */
static void __attribute__((format(printf, 1, 0)))
set_cause(const char *format, va_list arguments, const char *ending)
{
    AUTO(text_free) struct text cause = {0};
    text_vformat(&cause, format, arguments);
    if (ending)
        text_format(&cause, ": %s", ending);
    COPY_STRING(last.cause, cause.data);
}

void error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_cause(format, arguments, NULL);
    va_end(arguments);
    last.remedy[0] = last.guard[0] = '\0';
}

void error_set_errno(const char *format, ...)
{
    int saved = errno;
    va_list arguments;
    va_start(arguments, format);
    set_cause(format, arguments, strerror(saved));
    va_end(arguments);
    last.remedy[0] = last.guard[0] = '\0';
    /* How filesystems report bad metadata. A journal that was not replayed can look the same. */
    if (saved == EBADMSG || saved == EUCLEAN)
        error_set_remedy(
            "The filesystem is damaged, or was not cleanly unmounted. Run fsck on it, and try again.");
    errno = saved;
}

void error_prefix(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_cause(format, arguments, last.cause);
    va_end(arguments);
}

void error_hide(const char *part)
{
    size_t length = strlen(part);
    for (char *found; length > 1 && (found = strstr(last.cause, part));)
        memmove(found, found + length, strlen(found + length) + 1);
}

void error_set_remedy(const char *format, ...)
{
    AUTO(text_free) struct text remedy = {0};
    TEXT_ADD_ARGUMENTS(&remedy, format);
    COPY_STRING(last.remedy, remedy.data);
}
