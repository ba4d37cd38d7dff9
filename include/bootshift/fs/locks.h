/* chattr's immutable and append-only flags, which stop even root from replacing a file. */
#pragma once

/* Those that the file or directory has; 0 where its filesystem knows none. Links are not followed. */
int locks_of(const char *path);
/* Gives it exactly these. `name` is for the message. */
int locks_set(const char *path, int locks, const char *name);
