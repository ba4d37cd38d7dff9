/* Bringing the disk that is to take over up to date with the one that is in use. */
#pragma once

#include "bootshift/migration/pair.h"

struct catch_up {
    struct pair *pair;
    enum side target;
    bool is_last;      /* nothing more will be written to the source, so the boot is switched afterwards */
    bool ends_writers; /* this is a real shutdown of the running system */

    /* The outcome. */
    bool target_is_whole; /* though the record says that a run has begun: it has copied nothing, or all */
    bool has_switched;
    int64_t instant, instant_ns; /* of the root, in seconds and in nanoseconds since 1970 */
    uint64_t bytes_read, bytes_written;
    double seconds, freeze_seconds;
    bool followed;
    struct strings changed_on_target; /* "partition 2: /etc/motd" */
};

enum shutdown_kind {
    SHUTDOWN_REBOOT,
    SHUTDOWN_POWEROFF,
    SHUTDOWN_KEXEC,
};

/* Which side a catch-up would write to. Refuses a migration that has none to make. */
int catch_up_choose_target(const struct pair *pair, enum side *target);
/* Refuses what it can foresee. Writes nothing. */
int catch_up_check(struct catch_up *catch_up);
int catch_up_measure(struct catch_up *catch_up, uint64_t *bytes);
/* A failure is recorded for the next boot to tell, and the board keeps to the source. */
int catch_up_run(struct catch_up *catch_up);
/* For a catch-up that could not even begin: records the present error, and returns it. */
int catch_up_record_failure(struct catch_up *catch_up, int status);
/*
 * What the shutdown unit does: the last catch-up if one is due, and otherwise whatever is left undone. `from`
 * is as for pair_open(). Returns 1 where it has caught up.
 */
int catch_up_at_shutdown(struct catch_up *catch_up, const char *from, enum shutdown_kind kind);
/* Whether a card whose catch-up was cut short is yesterday's, or can be made today's without the drive. */
bool catch_up_can_mend_card(const struct pair *pair);
/* With the card open for writing: makes it so, if it can be, and records that it is whole. */
int catch_up_mend_card(struct pair *pair);
void catch_up_release(struct catch_up *catch_up);
