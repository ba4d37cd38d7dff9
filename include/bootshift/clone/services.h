/* --stop: keeps services from writing to the card after the snapshot. */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/base/text.h"

struct services {
    const struct strings *units;
    struct helper janitor; /* starts them again unless the job succeeds */
    bool stopped;
};

int services_check(const struct strings *units);
/* Stops them, once, and keeps sockets and timers from starting them before the next boot. */
int services_stop(void *services);
void services_keep_stopped(struct services *services);
int services_restart(struct services *services);
