/* Every write to a whole disk since some moment, mounted or not, for as long as that can be proved. */
#pragma once

#include "bootshift/copy/tracker.h"

/* {0} watches nothing. */
struct watch {
    dev_t disk;
    struct tracker *tracker;
    int backing_watch;
    struct extents marks;
};

/* Where it cannot be done, it watches nothing. */
void watch_start(struct watch *watch, dev_t disk);
void watch_stop(struct watch *watch);
/* Call it now and then. */
void watch_collect(struct watch *watch);
/* Returns whether `marks` is complete. */
bool watch_prove(struct watch *watch);

#define MARK_LIMIT 65536 /* ranges in one set */

/* Past the limit, joins the closest. */
void marks_keep_small(struct extents *marks);
