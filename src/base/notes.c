#include "bootshift/base/notes.h"

#include "bootshift/base/text.h"

#include <stdlib.h>

struct note *note_add(struct notes *notes, enum note_level level, const char *code, const char *format, ...)
{
    struct text text = {0};
    TEXT_ADD_ARGUMENTS(&text, format);
    FOR_EACH (known, notes)
        if (known->level == level && streq(known->text, text.data)) {
            text_free(&text);
            return known;
        }
    struct note *note = LIST_APPEND(notes);
    *note = (struct note){.level = level, .code = code, .text = text.data};
    return note;
}

void note_set_remedy(struct note *note, const char *format, ...)
{
    struct text remedy = {0};
    TEXT_ADD_ARGUMENTS(&remedy, format);
    free(note->remedy);
    note->remedy = remedy.data;
}

void note_copy(struct notes *notes, const struct note *note)
{
    struct note *copy = note_add(notes, note->level, note->code, "%s", note->text);
    if (note->remedy)
        note_set_remedy(copy, "%s", note->remedy);
}

const struct note *notes_first(const struct notes *notes, enum note_level level)
{
    FOR_EACH (note, notes)
        if (note->level == level)
            return note;
    return NULL;
}

void notes_withdraw(struct notes *notes, const char *code)
{
    size_t kept = 0;
    FOR_EACH (note, notes) {
        if (streq(note->code, code)) {
            free(note->text);
            free(note->remedy);
        } else {
            notes->items[kept++] = *note;
        }
    }
    notes->count = kept;
}

void notes_free(struct notes *notes)
{
    FOR_EACH (note, notes) {
        free(note->text);
        free(note->remedy);
    }
    free(notes->items);
    *notes = (struct notes){0};
}
