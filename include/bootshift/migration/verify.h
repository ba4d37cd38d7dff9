/* Where the running system is, and whether it should be there. Findings are NOTE_FAULTs. */
#pragma once

#include "bootshift/migration/pair.h"

/* Where a mount point's filesystem is. */
struct placement {
    const char *mount_point; /* NULL if there is no such mount */
    struct mounted_from from;
    struct drive drive;
};

struct running_system {
    const struct settings *settings;
    struct placement root, boot;
    enum side side;       /* SIDE_NEITHER without a migration on record */
    struct record record; /* only with a side */
    bool should_reboot;   /* see struct decision */

    /* Known after verify_observe(). */
    bool knows_route;
    struct route route;
    bool other_is_gone; /* the other disk is not attached, or holds no system any more */
    bool knows_bytes_due;
    uint64_t bytes_due;
    struct strings failed_services; /* after verify_services() */
};

/* The mounts and the record. Follows --sysroot, and needs no root. */
int verify_running(struct running_system *system, struct notes *notes);
/* As root: merges the other disk's record in, and learns which disk starts next. Writes nothing. */
int verify_observe(struct running_system *system, bool measures);
/* Warns of the services that ran before the move, and have failed since. */
void verify_services(struct running_system *system, struct notes *notes);
/* What the units and the hooks run: EVENT_BOOT or EVENT_REVIEW. */
int verify_settle(struct running_system *system, enum event event, struct notes *notes);
/* The owner has dealt with the files that only the other disk holds, so they are no longer warned of. */
int verify_dismiss(struct running_system *system, struct notes *notes);
/* Adds what the record has to say, after either of those. */
void verify_judge(const struct running_system *system, struct notes *notes);
/* Whether the card that has to start this drive is gone. */
bool verify_lacks_loader(const struct running_system *system);
void verify_judge_loader(const struct running_system *system, struct notes *notes);
/* How the migration stands, with what has been observed. A warning about it comes apart from this. */
void verify_summarise(const struct running_system *system, struct text *out);
/* Whether it is on the card only because the reboot is still to come. */
bool verify_awaits_reboot(const struct running_system *system);
/* Sets the member "migration" of `result`. */
void verify_json(const struct running_system *system, json_object *result);
void running_system_free(struct running_system *system);
