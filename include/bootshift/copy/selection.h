/* Which paths a file-level copy leaves alone. They start with a slash, from the filesystem's top. */
#pragma once

#include "bootshift/base/text.h"

/* With rsync's meaning of an exclude pattern. Does not look at the path's parents. */
bool pattern_matches(const char *pattern, const char *path, bool is_directory);
/* Whether the patterns, which may be NULL, leave out this path or a directory on the way to it. */
bool patterns_hide(const struct strings *patterns, const char *path, bool is_directory);
/* Whether the path is one of these, which may be NULL, or lies under one. */
bool paths_cover(const struct strings *paths, const char *path);
/* Whether one of these lies under the path. */
bool paths_lie_under(const struct strings *paths, const char *path);

struct selection {
    const struct strings *excludes; /* may be NULL */
    const struct strings *spared;   /* may be NULL */
    struct strings subvolumes;      /* their paths: the patterns start anew in each */
    const char *top, *directory;    /* of a part: where it lies, and what the system calls it; or NULL */
};

/* It is not read from the source, and stays on the target. Its directory is taken to be selected. */
bool selection_skips(const struct selection *selection, const char *path, bool is_directory);
/* As patterns_hide(), with its patterns and subvolumes. */
bool selection_hides(const struct selection *selection, const char *path, bool is_directory);
/* Call it before asking about anything inside. */
void selection_add_subvolume(struct selection *selection, const char *path);
/* For the files under `top`, which the system has in `directory`. Both must outlive it. */
void selection_narrow(struct selection *selection, const char *top, const char *directory);
void selection_free(struct selection *selection);
