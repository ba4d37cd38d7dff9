/* Checking the running system, or whether a disk would boot. Findings are NOTE_FAULTs. */
#pragma once

#include "bootshift/migration/record.h"

/* Where a mount point's filesystem is. */
struct placement {
    const char *mount_point; /* NULL if there is no such mount */
    struct mounted_from from;
    struct drive drive;
};

struct running_system {
    struct placement root, boot;
    enum side side;       /* SIDE_NEITHER without a migration on record */
    struct record record; /* only with a side */
};

/* Follows --sysroot, and needs no root. */
int verify_running(struct running_system *out, struct notes *notes);
void running_system_free(struct running_system *system);
/* As root: follows the chain that the next boot will take. */
int verify_next_boot(const struct running_system *system, struct notes *notes);

/* Returns 1 if the disk holds a system. */
int verify_disk(const char *name, struct notes *notes);

/* The first-boot unit's work: confirms the switch on the drive, or notes the return to the card. */
int first_boot(struct running_system *system, struct notes *notes);
