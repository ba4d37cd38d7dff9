/* Edits to boot files, remembered so that they can be taken back. */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/system/edits.h"

/* Call before applying them: appends an entry for each to the array `undo`. */
int undo_remember(json_object *undo, const struct edits *edits, struct volumes *volumes);

/*
 * The last first. Safe to repeat, and for edits that were never applied. A file that something else has
 * rewritten since is left as it is.
 */
int undo_revert(json_object *undo, struct volumes *volumes);

/* Takes the fallback out of each initramfs, and nothing else. */
int undo_revert_fallback(json_object *undo, struct volumes *volumes);

/* Takes a tryboot's two files away, and forgets them. */
int undo_revert_tryboot(json_object *undo, struct volumes *volumes);
/* Restores and forgets every other rewritten file. Each initramfs keeps its additions. */
int undo_revert_redirection(json_object *undo, struct volumes *volumes);
