/* Findings that do not stop a job, collected for the command line to show. */
#pragma once

#include "bootshift/base/memory.h"

enum note_level {
    NOTE_INFO,
    NOTE_WARNING,
    NOTE_FAULT, /* makes a check exit 4 */
};

struct note {
    enum note_level level;
    const char *code; /* a stable name for scripts: "usb2-port"; a string literal */
    char *text;
    char *remedy; /* may be NULL */
};

struct notes {
    struct note *items;
    size_t count;
};

/* A note that is already there is not added twice. The result is valid until the next addition. */
struct note *note_add(struct notes *notes, enum note_level level, const char *code, const char *format, ...)
    PRINTF(4);
void note_set_remedy(struct note *note, const char *format, ...) PRINTF(2);
void note_copy(struct notes *notes, const struct note *note);
const struct note *notes_first(const struct notes *notes, enum note_level level);
/* Takes back those with that code, which must not have been shown. */
void notes_withdraw(struct notes *notes, const char *code);
void notes_free(struct notes *notes);
