/* How a migration stands, in words: for the login message, `status`, `verify` and the plans. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/migration/record.h"

/* What a user on that side should know, as whole sentences. Returns a note's code if that is a warning. */
const char *explain_record(const struct record *record, enum side side, struct text *out);
/* Adds that warning, if there is one. */
void explain_warning(const struct record *record, enum side side, enum note_level level, struct notes *notes);
/* "the drive, since the card's boot files name it". Free it. */
char *explain_route(struct route route);
/* The instant of each disk's data, as a sentence. Free it. */
char *explain_data(const struct record *record, enum side running, bool other_is_gone);
