/* Which of a holder's files the other disk still has somewhere, under whatever name. */
#pragma once

#include "bootshift/copy/baseline.h"

/* {0} is not listed yet. */
struct survivors {
    struct versions keys;
    bool is_listed;
    bool has_paths; /* otherwise the caller looks a path up itself */
};

void survivors_free(struct survivors *survivors);
int survivors_list(struct volume *volume, const struct partition *partition, struct survivors *out);
bool survivors_have_path(const struct survivors *survivors, const char *path);
/* A hash of its size and time, which a move leaves it. */
uint64_t likeness_of(const struct stat *found);
bool survivors_have_like(const struct survivors *survivors, const struct stat *found);
/* The very inode that this one is a block copy of, whatever has become of its content. */
bool survivors_have_twin(const struct survivors *survivors, const struct stat *found, uint64_t generation);
