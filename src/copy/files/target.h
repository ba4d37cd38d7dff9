/*
 * Changing the copy's files. Each change states a result and not a step, so any run of them can be repeated.
 * That works because nothing is deleted before the end: what loses its name waits in a pool, as does what has
 * none yet. A directory only ever has one name, so it is either there or in the pool, under its number.
 */
#pragma once

#include "bootshift/copy/journal.h"
#include "copy/files/read_back.h"

/* Stored in journals. */
enum change_kind {
    CHANGE_WRITE,
    CHANGE_PUNCH,
    CHANGE_ALLOCATE,
    CHANGE_RESIZE,
    CHANGE_ATTRIBUTES,
    CHANGE_ENTRIES, /* always followed by the directory's attributes */
    CHANGE_ROUND,   /* what follows may overwrite what came before */
};

/* What bars changes, and is therefore set last. */
struct lock {
    struct handle file;
    uint32_t flags;
    bool is_subvolume, is_read_only, is_default, is_directory;
};

struct pool {
    uint64_t subvolume;
    struct handle handle;
};

struct target {
    bool is_replaying;
    char pool_name[24]; /* each part has its own */
    struct tree tree;
    struct journal journal; /* open while yesterday's files must stay as they are */
    struct read_back read_back;
    struct {
        struct lock *items;
        size_t count;
    } locks;
    struct {
        struct pool *items;
        size_t count;
    } pools;
    uint64_t last_name;
};

int target_open(const char *path, const char *name, const char *key, struct target *out);
/* Makes it, and the directories above it, where they are missing. */
int target_make_directory(struct target *target, const char *path, bool is_subvolume);
void target_close(struct target *target);
/* The path of one of our own files, whose directory it makes if need be. */
int target_state_path(struct target *target, const char *name, char **path);

/*
 * Makes an empty file like `model`. It gets that name if `name` is given and free, and then 1 is returned.
 * Otherwise it waits for a CHANGE_ENTRIES.
 */
int target_create(struct target *target, struct handle directory, const char *name, const struct stat *model,
                  const char *link, bool is_subvolume, struct handle *out);
/* Opens it as handle_open_as_fits() does, or for writing, and lifts its locks until target_lock(). */
int target_unlock(struct target *target, struct handle file, bool for_writing, struct stat *found);
/* Made at once, unless it is `later` and the journal is open. */
int target_change(struct target *target, bool later, enum change_kind kind, struct handle file,
                  uint64_t offset, uint64_t length, const void *data, size_t size);
void entries_pack(const struct entries *entries, struct text *out);
/* Returns where the next one starts. The name stays in `packed`. */
const char *entry_unpack(const char *packed, struct entry *out);
int target_replay(struct target *target, const char *journal);
int target_lock(struct target *target);
/* Deletes what is in the pools. */
int target_tidy(struct target *target);
/* Fails with errno, naming that file. */
int target_failure(const struct target *target, const char *action, struct handle file);

/* For pool.c and target.c. */
int pool_open(struct target *target, struct handle directory);
int pool_take(struct target *target, struct handle directory, int fd, const struct entry *entry);
int pool_give(struct target *target, struct handle directory, int fd, const struct entry *entry);
int target_lift_read_only(struct target *target, uint64_t subvolume, struct handle *top);
