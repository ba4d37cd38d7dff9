/* What a drive says of its own condition. Only questions that cannot upset it are asked. Follows --sysroot.
 */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/base/text.h"
#include "bootshift/probe/drive.h"

#define NVME_LOG_SIZE 512
/* In a captured tree, the answer that a drive of that name gave. */
#define RECORDED_HEALTH_FORMAT "/run/bootshift/recorded-health/%s"

enum condition {
    CONDITION_UNKNOWN,
    CONDITION_GOOD,
    CONDITION_WORN,
    CONDITION_FAILING,
};

enum figure {
    FIGURE_PERCENT_USED,
    FIGURE_PERCENT_SPARE,
    FIGURE_CELSIUS,
    FIGURE_HOURS,
    FIGURE_UNSAFE_SHUTDOWNS,
    FIGURE_MEDIA_ERRORS,
    FIGURE_BAD_SECTORS,
    FIGURE_LINK_ERRORS,
    FIGURE_COUNT,
};

/* {0} knows nothing. */
struct drive_health {
    enum condition condition;
    char reason[200]; /* a clause, for any condition but a good one */
    bool is_too_hot;
    bool knows[FIGURE_COUNT];
    uint64_t figures[FIGURE_COUNT];
};

const char *condition_name(enum condition condition);

/* A query can reset a USB bridge, so a drive behind one is asked only with `asks_bridge`. */
void drive_health_read(const struct drive *drive, bool asks_bridge, struct drive_health *out);
/* The answer alone, for a capture: an NVMe log or smartctl's JSON, without a serial number. May stay empty.
 */
void drive_health_record(const struct drive *drive, bool asks_bridge, struct text *answer);
/* Warns of a drive that is failing, worn or too hot, and of a card with transfer errors. */
void drive_health_note(const struct drive *drive, const struct drive_health *health, struct notes *notes);

/* The readers of each kind of answer. They add to `health`. */
void health_parse_nvme(const uint8_t log[NVME_LOG_SIZE], struct drive_health *health);
void health_parse_smartctl(const char *json, struct drive_health *health);
/* Either may be NULL. */
void health_parse_emmc(const char *life_time, const char *pre_eol_info, struct drive_health *health);
void health_parse_mmc_errors(const char *err_stats, struct drive_health *health);
