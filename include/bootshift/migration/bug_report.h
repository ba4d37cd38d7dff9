/* What a capture tells of the last migration. It names no file of the owner's, no label and no serial number.
 */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/base/notes.h"
#include "bootshift/base/settings.h"
#include "bootshift/probe/capture.h"

/*
 * Keeps the plan, and what is known of the outcome, from the command's JSON. `status` is NULL while it still
 * runs. A migration does not fail for lack of this, so nothing is returned, and the last error stays.
 */
void bug_report_save_plan(const struct settings *settings, json_object *result, const struct notes *notes,
                          const int *status);
/* Adds that plan and the running system's record, where there are any. What cannot be read is a warning. */
void bug_report_collect(const struct settings *settings, struct captured_files *files, struct notes *notes);
