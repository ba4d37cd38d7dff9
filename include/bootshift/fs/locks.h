/* chattr's immutable and append-only flags, which stop even root from changing a file or a directory. */
#pragma once

/* Locks that are lifted for a moment. {0} is none. */
struct lifted {
    char *path;
    int locks;
};

/* Links are not followed. `path` must hold until they are put back, and `name` is for the message. */
int locks_lift(const char *path, const char *name, struct lifted *out);
int locks_put_back(struct lifted *lifted, const char *name);
/* The same after a failure, whose message stays. */
void locks_release(struct lifted *lifted);
