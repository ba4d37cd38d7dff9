/*
 * A migration as a state machine that two disks each hold a copy of. Nothing here does I/O: the caller
 * observes a world, and gets back the steps that bring it in line with the goal.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum side {
    SIDE_NEITHER,
    SIDE_CARD,  /* the disk that the system moves from */
    SIDE_DRIVE, /* and the one that it moves to */
    SIDE_COUNT,
};

enum side other_side(enum side side);

enum trial {
    TRIAL_NONE,
    TRIAL_INITRAMFS,
    TRIAL_TRYBOOT,
    TRIAL_ONE_SHOT_ORDER,
    TRIAL_EARLY_SWITCH,
    TRIAL_COUNT,
};

/* Whether the firmware tries the drive before the card. */
enum precedence {
    CARD_FIRST,
    EITHER_FIRST,
    DRIVE_FIRST,
};

/* How this board gets to the drive. It never changes. */
struct boot_strategy {
    enum trial trial;
    bool root_only;
    bool card_starts_drive; /* the card's boot files name the drive's root */
    bool drive_may_win;     /* the firmware may start the drive whatever is set */
    bool hides_drive;       /* root-only: so that it never starts the drive's frozen kernel */
    bool sets_order;
    bool needs_manual_step; /* the board starts the card until its owner does something */
    bool is_appliance;      /* it takes no units, so nothing ever reports a good boot */
    bool catches_up;        /* at each shutdown, until the drive has started */
};

/* The drive is started once, and the lasting switch waits for the good boot. */
bool strategy_is_one_shot(const struct boot_strategy *strategy);
bool strategy_is_lost_with_power(
    const struct boot_strategy *strategy); /* only the firmware remembers that one boot */

/* Within one migration the goal only rises, so of two copies the greater is the true one. */
enum goal {
    GOAL_TRIAL,
    GOAL_GIVEN_UP, /* the card, since the trial failed */
    GOAL_DRIVE,
    GOAL_ROLLED_BACK, /* the card, since the owner asked */
    GOAL_RETIRED,     /* the card, since another migration has taken over */
    GOAL_COUNT,
};

/* Why the card started when the drive should have. */
enum reason {
    REASON_NONE,
    REASON_DRIVE_MISSING,
    REASON_ROOT_BROKEN,
    REASON_NO_GOOD_BOOT,
    REASON_KERNEL_OUTDATED,
    REASON_NOT_STARTED,
    REASON_INTERRUPTED,
    REASON_CATCH_UP_MISSED,
    REASON_POSTPONED,
    REASON_NOT_UNLOCKED,
    REASON_COUNT,
};

struct state {
    uint64_t id, replaces; /* 0 is none */
    struct boot_strategy strategy;
    enum goal goal;
    enum reason reason;
    unsigned sequence;  /* rises with each change of the goal, `behind`, `torn` or `left_torn` */
    bool proven;        /* the drive has had a good boot */
    bool behind;        /* the goal's disk is due a catch-up, and the board keeps to the other until then */
    bool torn;          /* that catch-up has begun, and not ended */
    bool left_torn;     /* the drive was given up halfway through a catch-up */
    bool diverged;      /* the card went on being used while the drive, unknown to it, took over */
    bool settled;       /* the last run left nothing undone that decides which disk starts */
    bool expects_drive; /* so a boot of the card means that the trial failed */
};

/* Completes the state of a new migration, which has only its IDs so far. */
void state_begin(struct state *state, const struct boot_strategy *strategy, bool catches_up,
                 enum side running);
/* For `switch`, after state_begin(). `earlier` is that of the same two disks, or NULL. */
void state_adopt(struct state *state, const struct state *earlier, enum side running);
/* The migration between the boot disk and the winner of a move between two drives. */
struct state state_handed_over(const struct state *ended, uint64_t id);

bool state_equal(const struct state *a, const struct state *b);
/* What that disk's copy holds. */
struct state state_for(const struct state *state, enum side side);

enum phase {
    PHASE_CARD,
    PHASE_WAITING, /* on the card, for the catch-up */
    PHASE_TRIAL,
    PHASE_DRIVE,
};

enum phase state_phase(const struct state *state);
/* The disk that should start. */
enum side state_destination(const struct state *state);

/* In the order of a switch to the drive. A return to the card takes them from the last. */
enum effect {
    EFFECT_CARD_MODULES, /* the card's root has the modules of the kernels that it may be started with */
    EFFECT_DRIVE_UNITS,
    EFFECT_CARD_UNITS,
    EFFECT_SHARED_BOOT,    /* root-only: the drive's upgrades reach the card's boot files */
    EFFECT_TRIAL_GATE,     /* the drive gets one try */
    EFFECT_BEHIND_GATE,    /* the drive gets none */
    EFFECT_HIDDEN_FOR_NOW, /* the drive's boot files are hidden while the board should start the card */
    EFFECT_DRIVE_TRIAL_FILES,
    EFFECT_CARD_KERNEL, /* the card's kernel is the drive's */
    EFFECT_DRIVE_MODULES,
    EFFECT_CARD_FALLBACK,
    EFFECT_REDIRECT, /* the card's boot files name the drive's root */
    EFFECT_HIDDEN,   /* see strategy.hides_drive */
    EFFECT_ORDER,
    EFFECT_CARD_TRIAL_FILES,
    EFFECT_ONE_SHOT,
    EFFECT_COUNT,
};

/* The disk that it writes to; SIDE_NEITHER for the firmware. */
enum side effect_side(enum effect effect);
bool strategy_has_effect(const struct boot_strategy *strategy, enum effect effect);

enum presence {
    PRESENCE_UNKNOWN, /* its disk cannot be read */
    PRESENCE_ABSENT,
    PRESENCE_PARTIAL,
    PRESENCE_PRESENT,
    PRESENCE_MOOT, /* not ours to make or to take back */
};

enum access {
    ACCESS_ABSENT,
    ACCESS_UNREADABLE,
    ACCESS_NO_SYSTEM, /* its root is lost, though its boot files may still lead the firmware to it */
    ACCESS_READ_ONLY,
    ACCESS_WRITABLE,
};

enum copy_status {
    COPY_NONE,
    COPY_DAMAGED,
    COPY_GOOD,
};

struct observed_disk {
    enum access access;
    enum copy_status status;
    struct state copy;
    bool is_failing;  /* a write to it has just failed */
    bool is_locked;   /* it is unreadable only for want of a key */
    bool is_outdated; /* its copy is in an older format, or lacks something beside the state */
};

struct world {
    struct observed_disk disks[SIDE_COUNT];
    enum side anchor; /* whose copy named the two disks; that copy is always good */
    bool copies_are_of_one_pair;
    bool has_boot_disk;          /* a third disk has the boot files that choose between these two */
    bool boot_disk_has_moved_on; /* its record says that it has been handed to the drive */
    enum side running;
    bool has_rebooted;    /* since the switch was last made */
    bool boot_is_good;    /* the filesystems are on the right disks */
    bool had_good_boot;   /* the drive says so, though its record may not yet */
    bool trial_is_spent;  /* the drive's gate has let one boot through, and lets no other */
    bool is_hindered;     /* the next boot could not try the drive, or would not give it a fair trial */
    bool will_power_off;  /* which forgets a one-shot boot */
    enum reason fallback; /* what the initramfs gave for starting the card */
    enum presence effects[EFFECT_COUNT];
    enum precedence precedence; /* at the next boot */
    bool order_is_stuck;        /* taking our change back is not sure to work */
    bool firmware_failed;
};

/* On a board without bootshift, the unit's script has ended the trial. */
void world_take_confirmation(struct world *world);
/* Gives the anchor a good copy: `known`, where it has none or where that is a new migration's. */
void world_anchor(struct world *world, const struct state *known, bool is_new);

struct merged {
    struct state state;
    bool is_ours[SIDE_COUNT]; /* that disk may be written without being asked */
    bool is_superseded;       /* the other disk has gone on to another migration */
};

struct merged merge(const struct world *world);

enum event {
    EVENT_REVIEW, /* finish what is left: after a kernel upgrade, an update, or at shutdown */
    EVENT_BOOT,
    EVENT_EQUIP, /* a new migration, which both disks learn of before the drive gets its table */
    EVENT_START, /* a new migration, which the anchor's copy describes */
    EVENT_GIVE_UP,
    EVENT_ROLL_BACK,
    EVENT_RETIRE,
    EVENT_CARD_UPDATED, /* from the drive, so that it has nothing of its own left */
    EVENT_DRIVE_UPDATED,
    EVENT_BRING_DATA,     /* a rollback whose card is to be caught up first */
    EVENT_CATCH_UP_BEGUN, /* before its first write */
    EVENT_CAUGHT_UP_FOR_NOW,
    EVENT_CAUGHT_UP,
};

enum action {
    ACTION_SAVE,
    ACTION_APPLY,
    ACTION_REVERT,
};

struct action_step {
    enum action action;
    enum effect effect;
    enum side side;    /* of a save */
    bool is_last_save; /* it writes the outcome; an earlier one writes the intention */
};

struct decision {
    struct state intention, outcome;
    struct action_step items[EFFECT_COUNT + 4];
    size_t count;
    bool is_left_undone[SIDE_COUNT]; /* something there, or in the firmware, was wanted and is out of reach */
    enum side next;                  /* which disk starts after these steps; SIDE_NEITHER if either may */
    bool card_stands_in;             /* it is running in the drive's place */
    bool should_reboot;              /* a stale drive has started, and has just been made to give way */
};

struct decision decide(const struct world *world, enum event event);
/* The world after that step has succeeded. */
void world_advance(struct world *world, const struct decision *decision, const struct action_step *step);
/* And after it has failed: its disk, or the firmware, is out of reach for the rest of the run. */
void world_fail(struct world *world, const struct action_step *step);
/* SIDE_NEITHER for the firmware. */
enum side step_side(const struct action_step *step);

enum shortfall {
    SHORTFALL_NONE,
    SHORTFALL_CARD,
    SHORTFALL_DRIVE, /* counts only if the board is to start that */
    SHORTFALL_FIRMWARE,
    SHORTFALL_SWITCH,
};

/* What kept a run from its goal. */
enum shortfall shortfall_of(const struct world *world, const struct decision *decision);

enum route_reason {
    ROUTE_ONLY_DISK,
    ROUTE_ONE_SHOT,
    ROUTE_FIRMWARE,
    ROUTE_DRIVE_HIDDEN,
    ROUTE_CARD_FILES,
    ROUTE_GATE,
    ROUTE_UNKNOWN,
};

struct route {
    enum side side; /* SIDE_NEITHER if either may start */
    enum route_reason why;
};

/* Which disk the next reboot would start. */
struct route route_of(const struct world *world);
