/* The mounts of a copy of files: one source, and the filesystems that its parts go to. */
#pragma once

#include "bootshift/fs/mount.h"
#include "copy/files/sync.h"

#define MANIFEST "manifest"

struct destination {
    const struct partition *to;
    struct private_mount mount;
};

/* {0} is closed. */
struct job {
    struct partition_copy *copy;
    struct private_mount source;
    struct {
        struct destination *items;
        size_t count;
    } destinations;
    struct syncs syncs;
};

/* Opens nothing yet. */
void job_begin(struct partition_copy *copy, struct job *out);
void job_release(struct job *job);
int job_open_source(struct job *job, const struct source_access *access);
/* For writing, it also makes the parts' tops and their mount points. */
int job_open_targets(struct job *job, bool writable);
int job_close_targets(struct job *job);
const struct destination *job_destination(const struct job *job, const struct sync *sync);
/* Gives a reused target the source's features, or without `writes` only checks that it can have them. */
int job_match_features(const struct job *job, const struct source_access *access, bool writes);
/* Finds out what the part's target holds. */
int job_recognise_target(const struct job *job, struct sync *sync);
/* Saves the manifest with its marks taken anew, and the baseline's two lists. It frees the manifest. */
int job_note_files(const struct job *job, struct sync *sync, const char *manifest_path);

/* Free these. The first is from the directory of state, and the second is in this process. */
char *sync_state_name(const struct sync *sync, const char *name);
char *sync_state_file(const struct sync *sync, const char *name);
/* A manifest holds for one source only. */
uint64_t manifest_id(const char *source, const struct origin *origin);
