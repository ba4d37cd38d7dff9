/* Which partition and subvolume is a disk's root: ordered rules over plain facts. No I/O. */
#pragma once

#include "bootshift/system/chain.h"

/* A filesystem, or a subvolume, that may be the root. */
struct candidate {
    unsigned partition;
    char *top; /* "/@", or "" */
    bool has_fstab, has_usr;
    bool has_moved;  /* it is a card's, whose loader now names a drive */
    bool is_mounted; /* the subvolume that the kernel would mount, whatever it holds */
    bool is_hinted;  /* a loader's file says subvol= with its name somewhere */
};

struct candidates {
    struct candidate *items;
    size_t count;
};

struct root_evidence {
    struct root_hints hints;
    unsigned running; /* the partition that this kernel has mounted as / */
    struct {
        unsigned items[PARTITION_LIMIT];
        size_t count;
    } named; /* the different roots that the loader may start */
    struct candidates candidates;
};

struct root_choice {
    unsigned partition;    /* 0: the disk holds no system */
    const char *subvolume; /* points into the evidence, or is "" */
};

/* --root or a record; the running kernel; the loader; the only candidate. Refuses to pick among several. */
int root_resolve(const struct root_evidence *evidence, struct root_choice *out);
