/* The services that ran before a move, so that those which do not survive it can be named. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/migration/record.h"

void services_record_running(struct record *record, struct notes *notes);
/* Warns of those that have failed, or keep being restarted, and appends their names. */
void services_note_failed(const struct record *record, struct strings *failed, struct notes *notes);
