/* How the lower layers say what they are doing without printing, and learn that they should stop. */
#pragma once

#include "bootshift/base/memory.h"

struct progress_listener {
    void (*step)(const char *description);
    void (*advance)(uint64_t done_bytes, uint64_t total_bytes);
    void (*detail)(const char *line);
};

void progress_listen(const struct progress_listener *listener);

/* The first two are for the main thread only. */
void progress_step(const char *format, ...) PRINTF(1);
void progress_advance(uint64_t done_bytes, uint64_t total_bytes);
void progress_detail(const char *format, ...) PRINTF(1); /* shown with -v */

/* Silences all three. Standard error may be a file on a filesystem that is about to be frozen. */
void progress_mute(bool muted);
/* The same for the calling thread alone. */
void progress_mute_thread(bool muted);

/* From here on SIGINT and SIGTERM only make interrupt_check() fail, and a hang-up is ignored. */
void interrupt_defer(void);
int interrupt_check(void);
