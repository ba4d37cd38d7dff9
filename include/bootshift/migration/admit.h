/* What each command refuses or chooses on the strength of the state alone. Nothing here does I/O. */
#pragma once

#include "bootshift/migration/state.h"

/* In the order in which they are told. */
enum objection {
    OBJECTION_APPLIANCE,
    OBJECTION_SOURCE_IS_MIXTURE,
    OBJECTION_CARD_IS_MIXTURE,
    OBJECTION_DRIVE_IS_MIXTURE,
    OBJECTION_DRIVE_WAS_LEFT_A_MIXTURE,
    OBJECTION_RETIRED,
    OBJECTION_DRIVE_UNUSED,
    OBJECTION_ADOPTED,
    OBJECTION_DRIVE_TOOK_OVER,
    OBJECTION_BACK_ON_CARD,
    OBJECTION_SUPERSEDED,
    OBJECTION_DRIVE_HAS_NO_RECORD,
    OBJECTION_RUNS_FROM_CARD,
    OBJECTION_RUNS_FROM_DRIVE,
    OBJECTION_COUNT,
};

/* Empty where the command may go on. A set, since --allow may override one objection and not the next. */
typedef unsigned objection_set;
objection_set objection_bit(enum objection objection);

/* `earlier` is the migration that the card is part of. */
objection_set admit_migrate(const struct state *earlier);
objection_set admit_switch(const struct state *earlier, enum side running);
objection_set admit_rollback(const struct state *state);
objection_set admit_rollback_with_data(const struct state *state);
objection_set admit_catch_up(const struct state *state, bool is_adoption);
/* Whether `target` may be given the other disk's files. */
objection_set admit_overwrite(const struct world *world, enum side target);

/* Whether the card's root has to have the modules of a kernel that came from the drive, before it starts. */
bool return_needs_modules(const struct state *state);
/* Whether another `switch` to the drive would change nothing. */
bool switch_is_in_effect(const struct world *world);
enum side catch_up_target(const struct state *state);
/* The disk that a shutdown catches up; SIDE_NEITHER where it only finishes what is left. */
enum side shutdown_target(const struct state *state, enum side running);
enum event event_after_failed_catch_up(const struct state *state, bool target_is_whole);
/* The disk that stays with the boot disk once a move between two drives has ended; until then SIDE_NEITHER.
 */
enum side hand_over_winner(const struct world *world);

/* Whether the board would stop starting, or start old data, without that disk. */
bool disk_is_needed(const struct world *world, enum side side);
/* Whether files that only that disk holds stand in the way of erasing it. */
bool erasure_needs_comparison(const struct world *world, enum side side, bool can_be_undone);
/* Whether a boot looks for files that only the other disk holds. `has_clue` is from the rest of the record.
 */
bool boot_needs_comparison(const struct state *state, enum side running, bool has_clue);
