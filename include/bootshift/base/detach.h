/* Helper processes that outlive bootshift just long enough to undo something. */
#pragma once

#include <sys/types.h>

struct helper {
    pid_t pid; /* 0 if there is none */
    int channel;
};

/*
 * Forks a process that ignores signals, is spared by the OOM killer and holds no descriptor but its end of
 * the channel, where end-of-file means that bootshift has gone. Its name is not "bootshift", for pkill's
 * sake.
 */
int helper_start(const char *name, void (*work)(int channel, const void *context), const void *context,
                 struct helper *out);
/* Closes the channel and waits for the helper to end. */
int helper_finish(struct helper *helper);

/* A helper that calls `undo` when it is finished or bootshift dies, unless it was dismissed. */
int janitor_start(int (*undo)(const void *context), const void *context, struct helper *out);
void janitor_dismiss(struct helper *janitor);
void helper_release(struct helper *helper); /* helper_finish() for AUTO() */
