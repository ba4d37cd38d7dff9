/* A directory of dated images. A list in it names those that bootshift has made, and only those ever go. */
#pragma once

#include "bootshift/base/held_name.h"
#include "bootshift/base/notes.h"

struct dated_image {
    char name[48];
    char disk_id[40];
};

/* {0} is closed. */
struct series {
    const char *directory;
    struct held_name next; /* the image that is being made, until it gets its date */
    bool owns_next;
    int lock;
    struct dated_image *items; /* in the order in which they were made, whatever the clock said */
    size_t count;
};

/* Writes nothing. An image that is gone, or has been replaced, drops out of the list. */
int series_open(const char *directory, struct series *out);
void series_close(struct series *series);
/* Free it. */
char *series_path(const struct series *series, const struct dated_image *image);

/* Removes what an earlier attempt has left. From then on, closing does the same. */
int series_clear_next(struct series *series);
/* Starts the next image as a reflink of the newest. Returns 1, or 0 where the filesystem has none. */
int series_share_newest(struct series *series);
/* For a next image that has been verified: names it by that time, in seconds, and lists it. */
int series_add_next(struct series *series, int64_t instant, const char *disk_id);
/* Deletes the oldest, and appends their paths. One that is in use stays until a later run. */
int series_prune(struct series *series, unsigned keep, struct strings *deleted, struct notes *notes);
