/* What only a real shutdown of the running system may do. Nothing else in bootshift ends another's process.
 */
#pragma once

#include "bootshift/base/notes.h"

/* Whether systemd has stopped this machine's services, on its way down. Never under --sysroot. */
bool shutdown_is_under_way(void);
/*
 * Does what systemd would do a moment later: ends the processes that have outlived their units, with the
 * usual time to save, and has the journal closed. Refuses unless shutdown_is_under_way().
 */
int shutdown_end_writers(struct notes *notes);
/* Once nothing more is to be written. It fails where a replaced library is still mapped, which does no harm.
 */
void shutdown_seal_root(void);
