/* What can happen to a board, and what has to hold whenever it starts. */
#include "bootshift/base/memory.h"
#include "bootshift/migration/admit.h"
#include "support_boards.h"
#include "support_commands.h"

#include <stdio.h>

static const struct {
    const char *words;
    unsigned mishap;
    struct attachment attached;
} attachments[] = {
    {"both in", 0, {{0, ACCESS_WRITABLE, ACCESS_WRITABLE}}},
    {"drive absent", WITH_ABSENT_DISKS, {{0, ACCESS_WRITABLE, ACCESS_ABSENT}}},
    {"card absent", WITH_ABSENT_DISKS, {{0, ACCESS_ABSENT, ACCESS_WRITABLE}}},
    {"drive unreadable", WITH_FAULTY_DISKS, {{0, ACCESS_WRITABLE, ACCESS_UNREADABLE}}},
    {"card unreadable", WITH_FAULTY_DISKS, {{0, ACCESS_UNREADABLE, ACCESS_WRITABLE}}},
    {"drive read-only", WITH_FAULTY_DISKS, {{0, ACCESS_WRITABLE, ACCESS_READ_ONLY}}},
    {"card read-only", WITH_FAULTY_DISKS, {{0, ACCESS_READ_ONLY, ACCESS_WRITABLE}}},
};

/* Of the drive's root. The card's always starts well. */
enum boot_kind {
    BOOT_GOOD,
    BOOT_BROKEN,     /* it never gets as far as the unit */
    BOOT_BAD,        /* the unit finds a fault */
    BOOT_UNRECORDED, /* it is good, and the unit fails once it has said so */
};

static void check_start(struct search *search, const struct model *before, struct attachment attached,
                        struct model_boot boot, bool root_is_broken)
{
    const struct boot_strategy *strategy = &search->board->strategy;
    bool has_card = attached.access[SIDE_CARD] >= ACCESS_READ_ONLY,
         has_drive = before->drive_exists && attached.access[SIDE_DRIVE] >= ACCESS_READ_ONLY;
    bool is_cut_off = before->is_shaken && (!has_both(before, attached) || root_is_broken);
    /* Alone, a drive need not start if it has no loader, or was hidden because the card is the one to start.
     */
    bool drive_is_excused =
        strategy->root_only || (before->has[EFFECT_HIDDEN_FOR_NOW] &&
                                (before->wanted == SIDE_CARD || before->may_also_start || before->is_shaken));
    bool card_is_excused =
        is_cut_off || (strategy->trial == TRIAL_NONE && (root_is_broken || strategy->card_starts_drive));
    if (!boot.root)
        promise(search,
                has_card ? (!has_drive || root_is_broken) && card_is_excused : !has_drive || drive_is_excused,
                "a disk that is attached and sound starts");
    if (boot.root && !before->upgrade_is_open && !before->is_mixture[boot.root])
        promise(search, before->modules[boot.root] & boot.kernel, "the kernel that starts has its modules");
    bool wanted_can_start = before->wanted == SIDE_CARD
                                ? has_card
                                : has_drive && !root_is_broken && (has_card || !strategy->root_only);
    if (boot.root && boot.root != before->wanted && wanted_can_start && !before->may_also_start)
        promise(search, before->is_shaken || strategy->needs_manual_step,
                "the older disk starts only if the newer cannot, or the owner asked");
}

static enum side starts_next(const struct search *search, struct model model)
{
    return model_power_on(search->board, &model, BOTH, false).root;
}

/* Once they are named, the owner is taken to deal with them. */
static void look_for_sole_files(struct session *session)
{
    struct model *model = session->model;
    const struct state *state = &session->state;
    enum side other = other_side(model->running);
    if (boot_needs_comparison(state, model->running, model->is_unchecked || model->card_restarted))
        model->has_sole_file[other] = model->is_unchecked = false;
    if (other == SIDE_CARD ? state->goal == GOAL_DRIVE : state_phase(state) == PHASE_CARD)
        promise(session->search, !model->has_sole_file[other], "a file on the disk that was left is named");
}

static void check_after_boot(struct session *session, const struct model *before, const struct state *earlier)
{
    struct search *search = session->search;
    const struct model *model = session->model;
    const struct state *state = &session->state;
    /* explain.c warns wherever the running disk is not the destination. */
    if (model->running != model->wanted && !model->may_also_start)
        promise(search, state_destination(state) != model->running, "a board on its older disk says so");
    if (state_phase(earlier) == PHASE_TRIAL && before->good_boot_id == earlier->id)
        promise(search, state->goal == GOAL_DRIVE,
                "a good boot ends the trial, though its bookkeeping failed");
    else if (!session->world.boot_is_good)
        promise(search, state->proven == earlier->proven, "a bad boot proves nothing");
    bool gives_strategy =
        model->running == SIDE_DRIVE && !state->proven && state_destination(state) == SIDE_CARD &&
        starts_next(search, *before) == SIDE_DRIVE && starts_next(search, *model) == SIDE_CARD;
    if (gives_strategy && !before->has[EFFECT_TRIAL_GATE] && model->has[EFFECT_HIDDEN_FOR_NOW])
        promise(search, session->decision.should_reboot, "a drive that was never in use gives way at once");
    if (session->decision.should_reboot)
        promise(search, starts_next(search, *model) == SIDE_CARD, "the unit reboots only to reach the card");
    look_for_sole_files(session);
}

/* Returns whether the unit reboots the board. */
static bool after_boot(struct search *search, struct model *model, struct attachment attached,
                       enum reason fallback, enum boot_kind kind)
{
    const struct model_record *own = &model->records[model->running];
    if (!has_hooks(model) || !search->board->runs_units)
        return false;
    /* As good_boot_declare() does. */
    if (model->running == SIDE_DRIVE && kind != BOOT_BAD && own->goal == GOAL_TRIAL && !own->behind) {
        model->good_boot_id = own->id;
        model->has[EFFECT_TRIAL_GATE] = model->has[EFFECT_BEHIND_GATE] = false;
        crash(search, *model);
    }
    if (model->running == SIDE_DRIVE && kind == BOOT_UNRECORDED) {
        model->is_shaken = true;
        return false;
    }
    const struct model before = *model;
    struct session session = session_open(search, model, attached);
    const struct state earlier = session.state;
    session.world.fallback = fallback;
    session.world.boot_is_good = model->running == SIDE_CARD || kind != BOOT_BAD;
    session_run(&session, EVENT_BOOT);
    if (has_both(model, attached) && (!model->is_shaken || model->records[SIDE_CARD].is_foreign))
        check_after_boot(&session, &before, &earlier);
    return session.decision.should_reboot;
}

static enum side starts_after_reboot(struct search *search, struct model model)
{
    bool was_probing = search->states.is_probing;
    search->states.is_probing = true;
    model_shut_down(search, &model, BOTH, SHUT_DOWN_TO_REBOOT);
    struct model_boot started = model_power_on(search->board, &model, BOTH, false);
    model.running = started.root;
    if (started.root && after_boot(search, &model, BOTH, started.fallback, BOOT_GOOD))
        started.root = starts_next(search, model);
    search->states.is_probing = was_probing;
    return started.root;
}

static void boot(struct search *search, struct model *model, struct attachment attached, enum boot_kind kind)
{
    const struct model before = *model;
    struct model_boot started = model_power_on(search->board, model, attached, kind == BOOT_BROKEN);
    if (started.resets)
        started = model_power_on(search->board, model, attached, kind == BOOT_BROKEN);
    check_start(search, &before, attached, started, kind == BOOT_BROKEN);
    model->running = started.root;
    if (!started.root || attached.access[started.root] != ACCESS_WRITABLE) {
        *model = before;
        return;
    }
    crash(search, *model);
    after_boot(search, model, attached, started.fallback, kind);
    if (kind == BOOT_BAD && started.root == SIDE_DRIVE && model->has[EFFECT_TRIAL_GATE] &&
        !before.is_shaken && !model->is_shaken && has_both(model, attached))
        promise(search, starts_after_reboot(search, *model) == SIDE_CARD,
                "a bad trial leads back to the card");
}

/* After kexec the same root starts again, without a choice by the firmware or the initramfs. */
static void reboot_hindered(struct search *search, struct model *model, enum shutdown kind)
{
    enum side running = model->running;
    bool is_untried =
        running == SIDE_CARD && model->records[SIDE_CARD].goal == GOAL_TRIAL && !model->trial_started;
    model_shut_down(search, model, BOTH, kind);
    is_untried &= !model->is_shaken;
    if (kind == SHUT_DOWN_TO_KEXEC) {
        model->running = running;
        model->has_rebooted = true;
        after_boot(search, model, BOTH, REASON_NONE, BOOT_GOOD);
    } else {
        boot(search, model, BOTH, BOOT_GOOD);
    }
    if (is_untried && model->records[SIDE_CARD].settled)
        promise(search,
                model->records[SIDE_CARD].goal != GOAL_GIVEN_UP || !model->drive_exists ||
                    search->states.from.failing_step,
                "a drive that could not be tried is not given up");
}

static void upgrade_kernel(struct search *search, struct model *model, struct attachment attached)
{
    /* The upgrade itself needs the boot files that it writes to. */
    if (search->board->strategy.is_appliance || (model->running == SIDE_DRIVE && search->board->shares_boot &&
                                                 attached.access[SIDE_CARD] != ACCESS_WRITABLE))
        return;
    model_upgrade_kernel(search->board, model, model->running);
    model->is_shaken |= has_hooks(model);
    model->upgrade_is_open |= model->is_shaken;
    if (!has_hooks(model))
        return;
    crash(search, *model);
    struct session session = session_open(search, model, attached);
    session_run(&session, EVENT_REVIEW);
}

/* The plan of a move without a catch-up has told that later writes stay on the card. */
static void write_a_file(struct model *model)
{
    const struct model_record *card = &model->records[SIDE_CARD];
    bool is_told = model->running == SIDE_CARD && card->goal == GOAL_TRIAL && !card->catches_up;
    model->has_sole_file[model->running] |= model->drive_exists && !is_told;
}

static void damage_record(struct model *model, enum side side)
{
    if (model->records[side].status != COPY_GOOD || model->records[SIDE_CARD].is_foreign)
        return;
    model->records[side] = (struct model_record){.status = COPY_DAMAGED};
    model->is_shaken = true;
}

/* The image that the card was first made from has the same IDs, and no record. */
static void check_reflashed_card(struct search *search, struct model model)
{
    model.records[SIDE_CARD] = (struct model_record){0};
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        model.has[effect] &= effect_side(effect) != SIDE_CARD;
    search->states.is_probing = true;
    for (int run = 0; run < 2; run++) {
        struct session session = session_open(search, &model, BOTH);
        session_run(&session, EVENT_REVIEW);
        FOR_EACH (step, &session.decision)
            promise(search, step_side(step) != SIDE_CARD, "a card that was flashed anew is left alone");
    }
    search->states.is_probing = false;
}

/* What a command's exit status says, and what it says of a failure, has to be true. */
static void check_outcome(struct search *search, const struct model *model, enum outcome outcome,
                          enum side goal)
{
    bool has_modules = (model->modules[SIDE_CARD] | model->modules[SIDE_DRIVE]) & model->kernel[SIDE_CARD];
    bool is_excused =
        goal == SIDE_DRIVE ? search->board->strategy.needs_manual_step || !has_modules : model->is_shaken;
    if (outcome == OUTCOME_DONE && !is_excused)
        promise(search, starts_after_reboot(search, *model) == goal,
                "a command that succeeds has done its job");
    if (outcome == OUTCOME_UNDONE && !model->has[EFFECT_DRIVE_UNITS] == !model->drive_exists &&
        search->board->firmware == FIRMWARE_CARD_FIRST)
        promise(search, starts_after_reboot(search, *model) == SIDE_CARD,
                "a switch that fails is taken back");
}

/* With both disks attached and a system running. A disk that is a mixture needs its catch-up finished, or a
 * new copy. */
static void check_reach(struct search *search, struct model model)
{
    const struct model_board *board = search->board;
    if (!model.drive_exists || model.records[SIDE_CARD].is_foreign || model.is_mixture[model.running])
        return;
    model.has_sole_file[SIDE_CARD] = false;
    struct model to_card = model, to_drive = model;
    struct session session = session_open(search, &model, BOTH);
    search->states.is_probing = true;
    bool needs_data = model.is_mixture[SIDE_CARD] || !card_has_modules(search, &model, BOTH);
    if (!needs_data || (model.running == SIDE_DRIVE && model.modules[SIDE_DRIVE] & model.kernel[SIDE_CARD])) {
        enum outcome outcome = model_roll_back(search, &to_card, BOTH);
        if (outcome == OUTCOME_REFUSED)
            outcome = model_roll_back_with_data(search, &to_card);
        /* A catch-up to the card is finished from the drive. */
        if (outcome != OUTCOME_REFUSED || model.running == SIDE_DRIVE || !admit_rollback(&session.state))
            promise(search, outcome == OUTCOME_DONE && starts_after_reboot(search, to_card) == SIDE_CARD,
                    "one command reaches the card");
    }
    bool has_modules = (model.modules[SIDE_CARD] | model.modules[SIDE_DRIVE]) & model.kernel[SIDE_CARD];
    bool needs_new_copy =
        session.state.left_torn || (session.state.torn && model.records[SIDE_DRIVE].status == COPY_DAMAGED);
    if (!board->strategy.needs_manual_step && has_modules && !admit_rollback(&session.state) &&
        !needs_new_copy) {
        enum outcome outcome = model_switch(search, &to_drive);
        if (outcome == OUTCOME_REFUSED)
            outcome = model_catch_up(search, &to_drive);
        promise(search, outcome == OUTCOME_DONE && starts_after_reboot(search, to_drive) == SIDE_DRIVE,
                "one command reaches the drive");
    }
    search->states.is_probing = false;
}

/* First without a failure, and then with each step failing in turn: before it takes effect, and after. */
static bool next_attempt(struct search *search, unsigned attempt)
{
    bool has_run_out = attempt > 1 && search->steps_to_failure;
    if (search->states.broken_promise || has_run_out || (attempt && !(search->mishaps & WITH_FAILING_STEPS)))
        return false;
    search->steps_to_failure = (attempt + 1) / 2;
    search->failure_takes_effect = attempt % 2 == 0;
    search->states.from.failing_step = (uint8_t)search->steps_to_failure;
    return true;
}

#define EVENT(mishap, name, call)                                                                            \
    for (unsigned attempt = 0; (search->mishaps & (mishap)) == (mishap) && next_attempt(search, attempt);    \
         attempt++) {                                                                                        \
        struct model model = *state;                                                                         \
        search->states.from.event = name;                                                                    \
        call;                                                                                                \
        reach(search, model);                                                                                \
    }

static void leave_with(struct search *search, const struct model *state, struct attachment attached)
{
    if (!state->running) {
        EVENT(0, "boot", boot(search, &model, attached, BOOT_GOOD));
        if (state->records[SIDE_DRIVE].goal != GOAL_TRIAL)
            return;
        EVENT(WITH_BAD_BOOTS, "bad boot", boot(search, &model, attached, BOOT_BAD));
        EVENT(WITH_BAD_BOOTS, "boot whose bookkeeping fails",
              boot(search, &model, attached, BOOT_UNRECORDED));
    } else if (attached.access[state->running] == ACCESS_WRITABLE) {
        EVENT(0, "reboot", model_shut_down(search, &model, attached, SHUT_DOWN_TO_REBOOT));
        EVENT(0, "power off", model_shut_down(search, &model, attached, SHUT_DOWN_TO_POWER_OFF));
        EVENT(WITH_UPGRADES, "kernel upgrade", upgrade_kernel(search, &model, attached));
        EVENT(0, "rollback", enum outcome outcome = model_roll_back(search, &model, attached);
              if (has_both(&model, attached)) check_outcome(search, &model, outcome, SIDE_CARD));
        EVENT(WITH_SECOND_MOVES, "migrate to another drive",
              model_migrate_elsewhere(search, &model, attached));
    }
}

static void leave_by_command(struct search *search, const struct model *state)
{
    unsigned again = state->records[SIDE_CARD].status ? WITH_SECOND_MOVES : 0;
    EVENT(again, "migrate", check_outcome(search, &model, model_migrate(search, &model, true), SIDE_DRIVE));
    EVENT(again, "migrate --no-catch-up",
          check_outcome(search, &model, model_migrate(search, &model, false), SIDE_DRIVE));
    if (!has_record(state))
        return;
    EVENT(0, "catch-up", model_catch_up(search, &model));
    EVENT(0, "rollback --with-data", model_roll_back_with_data(search, &model));
    EVENT(WITH_SECOND_MOVES, "switch",
          check_outcome(search, &model, model_switch(search, &model), SIDE_DRIVE));
    EVENT(WITH_SECOND_MOVES, "clone --update", model_update_other(search, &model));
    EVENT(WITH_SECOND_MOVES, "wipe", model_wipe_other(search, &model));
    EVENT(0, "one command", if (!attempt) check_reach(search, model));
    if (state->running == SIDE_DRIVE)
        EVENT(WITH_DAMAGED_RECORDS, "the card is flashed anew",
              if (!attempt) check_reflashed_card(search, model));
}

static void leave(struct search *search, const struct model *state)
{
    const struct boot_strategy *strategy = &search->board->strategy;
    /* A firmware that has kept the order makes it another kind of board, which gets no one-shot trial. */
    if (search->board->firmware == FIRMWARE_BY_STUCK_ORDER && state->order_flashed &&
        strategy_is_one_shot(strategy) && state->records[SIDE_CARD].goal == GOAL_TRIAL)
        return;
    for (size_t i = 0; i < COUNT_OF(attachments) && !search->states.broken_promise; i++) {
        search->states.from.circumstances = attachments[i].words;
        if (!attachments[i].mishap || search->mishaps & attachments[i].mishap)
            leave_with(search, state, attachments[i].attached);
    }
    if (search->states.broken_promise)
        return;
    search->states.from.circumstances = attachments[0].words;
    if (!state->running) {
        if (state->records[SIDE_DRIVE].goal == GOAL_TRIAL && !state->good_boot_id &&
            state->records[SIDE_DRIVE].status != COPY_DAMAGED)
            EVENT(0, "boot, with a broken new root", boot(search, &model, BOTH, BOOT_BROKEN));
        EVENT(WITH_DAMAGED_RECORDS, "the card's record is damaged", damage_record(&model, SIDE_CARD));
        EVENT(WITH_DAMAGED_RECORDS, "the drive's record is damaged", damage_record(&model, SIDE_DRIVE));
        return;
    }
    EVENT(0, "power cut", model.running = SIDE_NEITHER;
          model.has[EFFECT_ONE_SHOT] &= !strategy_is_lost_with_power(strategy));
    EVENT(WITH_FILES, "a file is written", write_a_file(&model));
    EVENT(WITH_HINDRANCES, "kexec", reboot_hindered(search, &model, SHUT_DOWN_TO_KEXEC));
    if (strategy_is_lost_with_power(strategy))
        EVENT(WITH_HINDRANCES, "reboot with a staged update",
              reboot_hindered(search, &model, SHUT_DOWN_TO_FLASH));
    leave_by_command(search, state);
}

struct search_result search_states(const struct model_board *board, unsigned mishaps, decider *decide_with,
                                   bool tells_story)
{
    struct search search = {.board = board, .mishaps = mishaps, .decide = decide_with};
    struct states *states = &search.states;
    reach(&search, (struct model){
                       .running = SIDE_CARD, .wanted = SIDE_CARD, .kernel = {0, 1, 1}, .modules = {0, 1, 0}});
    for (size_t next = 0; next < states->count && !states->broken_promise; next++) {
        const struct model state = *(const struct model *)states->items[next].bytes;
        states->from.parent = (uint32_t)next;
        leave(&search, &state);
    }
    if (states->broken_promise && tells_story) {
        printf("# ");
        board_print(board);
        states_tell(states, model_print);
    }
    return states_finish(states);
}
