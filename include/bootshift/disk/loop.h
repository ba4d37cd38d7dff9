/*
 * Loop devices that the kernel removes when their last user goes, even after SIGKILL. Each claims its
 * part of the disk while it is open, and the process does not exit before they have gone.
 */
#pragma once

#include "bootshift/disk/range_claim.h"

struct loop {
    int fd;
    char node[32];
    struct range_claim claim;
};

#define LOOP_CLOSED ((struct loop){.fd = -1})

/* Refuses on a kernel without loop devices, as after an upgrade that removed the running one's modules. */
int loop_require(void);

int loop_open(const struct medium *medium, uint64_t start, uint64_t size, bool writable, struct loop *out);
/* The same, locked from the start so that udev does not probe it. mtools would wait for that lock. */
int loop_open_unseen(const struct medium *medium, uint64_t start, uint64_t size, bool writable,
                     struct loop *out);
/* Pushes what was written through the loop device to the medium beneath. */
int loop_flush(const struct loop *loop);
void loop_close(struct loop *loop);
