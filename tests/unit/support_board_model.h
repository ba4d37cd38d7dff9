/*
 * A board with two disks, small enough to search every state of. It knows how firmware and the initramfs
 * choose a root, and nothing of how the state machine decides.
 */
#pragma once

#include "bootshift/migration/state.h"

/* What a record says, in few bytes. Its ID and its sequence number are ranks, which keeps the states finite.
 */
struct model_record {
    uint8_t status, id, replaces, is_foreign;
    uint8_t goal, reason, sequence, proven, behind, torn, left_torn, diverged, settled, expects_drive,
        catches_up;
};

/* Plain bytes, for hashing. */
struct model {
    struct model_record records[SIDE_COUNT];
    uint8_t has[EFFECT_COUNT]; /* those that are files or flags; the kernels' follow from the versions */
    uint8_t drive_exists, trial_started;
    uint8_t order_flashed; /* has[EFFECT_ORDER] is what it will be at the next boot */
    uint8_t running, has_rebooted;
    uint8_t good_boot_id;                 /* of the migration whose good boot the drive has declared */
    uint8_t card_restarted, is_unchecked; /* the rest of the record's reasons to compare the disks */

    /* Kernel versions are bits. */
    uint8_t kernel[SIDE_COUNT], modules[SIDE_COUNT];

    /* What only the search knows. */
    uint8_t wanted;         /* the disk with the newer data, or the one that the owner asked for */
    uint8_t may_also_start; /* the other is as good: they are level, or the owner gave its writes up */
    uint8_t is_mixture[SIDE_COUNT];
    uint8_t has_sole_file[SIDE_COUNT]; /* and no command has told its owner that it stays behind */
    uint8_t upgrade_is_open;           /* no run has had both disks since a kernel upgrade */
    uint8_t is_shaken; /* a run was cut short or could not reach a disk, and no whole one has followed */
};

enum firmware_kind {
    FIRMWARE_CARD_FIRST,
    FIRMWARE_DRIVE_FIRST,
    FIRMWARE_BY_ORDER,
    FIRMWARE_BY_STUCK_ORDER, /* once flashed, the order cannot be taken back */
};

struct model_board {
    struct boot_strategy strategy;
    enum firmware_kind firmware;
    bool shares_boot; /* root-only: the drive's upgrades write to the card's boot files */
    bool firmware_is_unknown;
    bool runs_units; /* it has systemd */
};

/* How the two disks are attached for one event. */
struct attachment {
    enum access access[SIDE_COUNT];
};

struct model_boot {
    enum side root; /* SIDE_NEITHER where nothing starts */
    uint8_t kernel;
    enum reason fallback;
    bool resets; /* a failed trial: the board starts again at once */
};

/* Starts the board: spends a one-shot boot, flashes a staged order, and lets a trial's gate close. */
struct model_boot model_power_on(const struct model_board *board, struct model *model,
                                 struct attachment attached, bool root_is_broken);
/* Leaves alone what the process itself knows: the anchor, its failures, and how the board went down or came
 * up. */
void model_observe(const struct model_board *board, const struct model *model, struct attachment attached,
                   struct world *world);
void model_take_step(const struct model_board *board, struct model *model, const struct decision *decision,
                     const struct action_step *step);
/* The distribution's own doing, before any hook of bootshift's runs. */
void model_upgrade_kernel(const struct model_board *board, struct model *model, enum side side);
/* Gives `to` the files of the other disk, edited to name `to`. */
void model_copy(const struct model_board *board, struct model *model, enum side to, bool spares_boot);
/* Renumbers IDs and sequence numbers, and forgets what cannot matter any more. */
void model_normalise(struct model *model, bool follows_files);
void model_print(const void *model);

struct state record_state(const struct model_record *record, const struct boot_strategy *strategy);
struct model_record record_of(const struct state *state);
void record_print_briefly(const struct model_record *record);
