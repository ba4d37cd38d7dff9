/* The search of one filesystem for the files that only it holds. */
#pragma once

#include "sync/fate.h"
#include "sync/housekeeping.h"
#include "sync/strays.h"
#include "sync/survivors.h"

/* A narrow search counts too few files. That is harmless while too few can go for anyone to ask. */
struct shortcuts {
    bool were_taken;
    struct file_count endangered; /* no fewer than would be deleted */
};

/* Of one partition, or one part of it. */
struct search {
    const struct disk_comparison *comparison;
    const struct partition *own, *other; /* the second may be NULL */
    struct two_trees trees;
    const struct parts *parts; /* NULL where the partition is compared whole */
    bool is_root;
    struct strings exempt;
    struct housekeeping housekeeping;
    struct survivors *survivors;
    struct shortcuts *shortcuts;
    struct sole_list *list;
    struct strays strays;
    bool is_narrow;
    struct extents entered; /* the only directories that a narrow one reads, with those in the next */
    char *put_aside;        /* the last such directory that the walk has come to */
};

void search_free(struct search *search);
bool search_matches(const struct search *search, const struct strings *patterns, const char *path,
                    bool is_directory);
/* Whether the other disk has had that version, or bootshift made it. */
bool was_shared(const struct search *search, const char *path, uint64_t version, int64_t changed);
void search_add(const struct search *search, struct sole_file file, uint64_t version);
/* For the guard against a mass deletion. */
void search_count(const struct search *search, const char *path, uint64_t bytes, bool is_deleted);

int search_tree(struct search *search);
int search_fat(struct search *search);
