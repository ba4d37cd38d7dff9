/*
 * Making the board start the copy, with a way back. In the order of a migration: prepare and describe;
 * ask; begin; clone, with equip as its last edit; commit; report.
 */
#pragma once

#include "bootshift/base/json.h"
#include "bootshift/board/board.h"
#include "bootshift/system/chain.h"

/* Everything pointed to must outlive the switch. */
struct switch_request {
    const struct board *board;
    struct boot_choice choice;
    const struct medium *source, *target;
    const struct table *source_table, *target_table; /* the target's as planned, with the new IDs */
    bool source_is_running;
};

struct boot_switch;

/* Every refusal comes from here, and nothing is written. `chain`, the source's, is not kept. */
int switch_prepare(const struct switch_request *request, const struct boot_chain *chain,
                   struct boot_switch **out, struct notes *notes);
void switch_free(struct boot_switch **boot_switch);

/* Appends the plan's sentences: the switch, and the trial or why there is none. */
void switch_describe(const struct boot_switch *boot_switch, struct strings *lines);

/*
 * After the question and before the target is erased: undoes an earlier switch of this card, which may
 * still lead to that target. Here and in commit, no writable volumes of either disk may be open.
 */
int switch_begin(struct boot_switch *boot_switch, struct notes *notes);
/* On the copy's writable volumes, after the retargeting edits and before chain_check() and the table. */
int switch_equip(struct boot_switch *boot_switch, struct volumes *copy, int64_t snapshot_epoch_seconds);
/* After the table: the undo record on the card, then the switch. One disk boots at every moment. */
int switch_commit(struct boot_switch *boot_switch, struct notes *notes);

/* Sets the member "switch" of `result`. */
void switch_json(const struct boot_switch *boot_switch, json_object *result);
/* Appends what the user does next, as sentences. */
void switch_next_steps(const struct boot_switch *boot_switch, struct strings *lines);
/* Whether a plain reboot of this machine now starts the copy. If not, `--reboot` should be refused. */
bool switch_takes_reboot(const struct boot_switch *boot_switch);

/*
 * For `status`; needs no root. Returns 0 if this system has no migration on record. Otherwise sets the
 * member "migration" of `result`, appends sentences to `lines`, and warns of a failed trial or a stale card.
 */
int migration_status(json_object *result, struct strings *lines, struct notes *notes);

/*
 * For `wipe`, and for a clone's target: refuses, giving the safe order, if a card's boot files or the boot
 * order still lead to this disk. `card_in_hand`, which may be NULL, is a card whose switch the caller undoes.
 */
int migration_check_unneeded(const struct medium *disk, const struct table *table,
                             const struct table *card_in_hand);
