/* When a copy was made, and of what: two extended attributes of its top directory. */
#pragma once

#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/tree.h"
#include "bootshift/fs/volume.h"

/* At the top of a copy that was made file by file: its manifest, and an update in progress. An update also
 * has one at the top of a subvolume. Only those are never copied. */
#define COPY_STATE_NAME ".bootshift-copy"

/* Call it after the last edit. Its time stands in for a baseline that there was no room for. */
int stamp_set(struct volume *volume);
/* When bootshift last changed it; 0 if it never did. */
int stamp_read_time(const char *top, int64_t *epoch_ns);
/* Calls `visit` for what has changed after that time, but for bootshift's own files. Returns as tree_walk().
 */
int stamp_walk_later(const char *top, int64_t since, tree_visitor *visit, void *context);
/* Returns 1 and the instant of the copy's data, or 0 where the filesystem bears no stamp. */
int stamp_read_instant(struct volume *volume, int64_t *epoch_ns);

/* What a copy holds. Times are in nanoseconds. */
struct origin {
    int64_t instant;
    char source[48]; /* the UUID of the filesystem that it was copied from */
    char boot[40];   /* the instant again, on a clock that nobody sets: which boot, and how long after it */
    int64_t uptime;
    int64_t sealed;            /* when the copying ended, and the editing began */
    uint64_t manifest;         /* the ID of the manifest that describes it; 0 for none */
    uint64_t excluded;         /* a hash of the patterns that were left out; 0 for none */
    struct fs_history history; /* the source's */
    bool was_live;             /* a change just after the instant may have the same ctime as one before */
    bool unfinished;           /* its files are being changed in place */
    bool is_damaged;           /* a rescue left zeros in files whose times do not show it */
};

void origin_take_instant(struct origin *origin);
int64_t uptime_nanoseconds(void);
/* `top` is the mounted filesystem's. Returns 1, or 0 and zeros where there is none. */
int origin_read(const char *top, struct origin *out);
int origin_write(const char *top, const struct origin *origin);
/* As one line of text, which the caller frees. */
char *origin_print(const struct origin *origin);
bool origin_parse(const char *value, struct origin *out);
