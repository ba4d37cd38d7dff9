/*
 * Taking a disk from one whole state to the next by its redo log. Meanwhile a mark in sector 0 hides the
 * table and names the log, which lies in the disk's free blocks, or in a file beside an image.
 */
#pragma once

#include "bootshift/disk/unfinished.h"

struct commit {
    struct medium sidecar; /* closed for a disk */
    struct redo_log log;
    struct unfinished mark;
    bool is_marked; /* the disk may bear the mark, so that its sidecar must stay */
};

#define COMMIT_CLOSED ((struct commit){.sidecar = MEDIUM_CLOSED})

/* Gives an image an empty sidecar. */
int commit_begin(const struct medium *disk, struct commit *commit);
/* Reads back the log that `mark` names, and reserves an image's room. The disk stays as it was. */
int commit_prepare(struct commit *commit, const struct medium *disk, const struct unfinished *mark);
/* In place of those two, for a disk that bears `mark`. Faults if the log is lost or damaged. Writes nothing.
 */
int commit_open(const struct medium *disk, const struct unfinished *mark, struct commit *commit);
/* Marks the disk, replays the log, and writes sector 0 last. */
int commit_finish(struct commit *commit, struct medium *disk);
void commit_close(struct commit *commit);

/* Deletes the sidecar that a killed update has left beside an image whose mark does not name it. */
int commit_clear_sidecar(const struct medium *disk);
