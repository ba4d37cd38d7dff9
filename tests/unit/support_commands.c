#include "support_commands.h"

#include "bootshift/migration/admit.h"

bool has_hooks(const struct model *model)
{
    return has_record(model) &&
           model->has[model->running == SIDE_CARD ? EFFECT_CARD_UNITS : EFFECT_DRIVE_UNITS];
}

bool card_has_modules(const struct search *search, const struct model *model, struct attachment attached)
{
    bool can_borrow = model->drive_exists && attached.access[SIDE_DRIVE] >= ACCESS_READ_ONLY &&
                      model->modules[SIDE_DRIVE] & model->kernel[SIDE_CARD];
    return !search->board->strategy.card_starts_drive ||
           model->modules[SIDE_CARD] & model->kernel[SIDE_CARD] || can_borrow;
}

static bool lacks_modules(const struct session *session)
{
    return return_needs_modules(&session->state) &&
           !card_has_modules(session->search, session->model, session->attached);
}

static enum outcome outcome_if(bool is_done)
{
    return is_done ? OUTCOME_DONE : OUTCOME_FAILED;
}

/* Returns whether the guard lets it go on. */
static bool may_erase(const struct session *session, enum side side)
{
    const struct model *model = session->model;
    promise(session->search,
            !model->has_sole_file[side] || erasure_needs_comparison(&session->world, side, true),
            "no file that only one disk holds is erased untold");
    return !model->has_sole_file[side];
}

static bool retire(struct search *search, struct model *model, struct attachment attached)
{
    struct session known = session_open(search, model, attached.access[SIDE_DRIVE] ? attached : BOTH);
    if (admit_migrate(&known.state) || lacks_modules(&known))
        return false;
    struct session session = session_open(search, model, attached);
    promise(search, !model->is_mixture[SIDE_CARD], "a card that is a mixture is not copied");
    return session_run(&session, EVENT_RETIRE);
}

static struct state first_state(const struct search *search, const struct model *model, bool catches_up)
{
    struct state state = {.id = NEW_ID, .replaces = model->records[SIDE_CARD].id};
    state_begin(&state, &search->board->strategy, catches_up, model->running);
    return state;
}

static enum outcome give_up(struct session *session)
{
    session->world.firmware_failed = session->world.disks[SIDE_CARD].is_failing = false;
    return session_run(session, EVENT_GIVE_UP) && !session->state.proven ? OUTCOME_UNDONE : OUTCOME_FAILED;
}

enum outcome model_migrate(struct search *search, struct model *model, bool catches_up)
{
    const struct model_board *board = search->board;
    if (model->running != SIDE_CARD || model->records[SIDE_CARD].status == COPY_DAMAGED ||
        model->records[SIDE_CARD].is_foreign || (catches_up && !board->runs_units))
        return OUTCOME_REFUSED;
    if (has_record(model)) {
        struct session earlier = session_open(search, model, BOTH);
        if (!may_erase(&earlier, SIDE_DRIVE) ||
            !retire(search, model, (struct attachment){{0, ACCESS_WRITABLE, ACCESS_ABSENT}}))
            return OUTCOME_REFUSED;
    }
    erase_drive(model);
    crash(search, *model);
    model->drive_exists = true;
    model_copy(board, model, SIDE_DRIVE, false);
    struct state state = first_state(search, model, catches_up);
    struct session session = session_new(search, model, &state);
    session_run(&session, EVENT_EQUIP);
    if (session.world.firmware_failed || session.world.disks[SIDE_CARD].is_failing ||
        session.world.disks[SIDE_DRIVE].is_failing) {
        enum outcome outcome = give_up(&session);
        erase_drive(model);
        return outcome;
    }
    model->may_also_start = !catches_up;
    crash(search, *model);
    return session_run(&session, EVENT_START) ? OUTCOME_DONE : give_up(&session);
}

void model_migrate_elsewhere(struct search *search, struct model *model, struct attachment attached)
{
    if (model->running != SIDE_CARD || !has_record(model) || !retire(search, model, attached))
        return;
    model->records[SIDE_CARD] = (struct model_record){
        .status = COPY_GOOD, .id = NEW_ID, .replaces = model->records[SIDE_CARD].id, .is_foreign = true};
    model->wanted = SIDE_CARD;
    model->may_also_start = false;
}

enum outcome model_switch(struct search *search, struct model *model)
{
    if (!model->drive_exists || model->records[SIDE_CARD].is_foreign)
        return OUTCOME_REFUSED;
    struct session earlier = session_open(search, model, BOTH);
    if (admit_switch(&earlier.state, model->running))
        return OUTCOME_REFUSED;
    if (switch_is_in_effect(&earlier.world))
        return OUTCOME_DONE;
    promise(search,
            !model->is_mixture[SIDE_CARD] && (!model->is_mixture[SIDE_DRIVE] || model->running == SIDE_DRIVE),
            "no switch forgets that a disk is a mixture");
    /* The owner keeps to a drive that is running, and the plan says that nothing is copied. */
    model->is_mixture[SIDE_DRIVE] = model->has_sole_file[SIDE_CARD] = false;
    struct state state = first_state(search, model, false);
    state_adopt(&state, &earlier.state, model->running);
    struct session session = session_new(search, model, &state);
    return session_run(&session, EVENT_START) ? OUTCOME_DONE : give_up(&session);
}

static enum outcome record_failure(struct session *session, bool target_is_whole)
{
    session->world.firmware_failed = false;
    session_run(session, event_after_failed_catch_up(&session->state, target_is_whole));
    return OUTCOME_FAILED;
}

/* What only the drive holds is set aside and told of. The card's is guarded. */
static bool may_overwrite(const struct session *session, enum side target)
{
    return has_both(session->model, session->attached) && !admit_overwrite(&session->world, target) &&
           !(target == SIDE_CARD && session->model->has_sole_file[SIDE_CARD]);
}

static enum outcome catch_up(struct session *session, enum side target, bool is_last)
{
    struct search *search = session->search;
    struct model *model = session->model;
    if (!session_run(session, EVENT_CATCH_UP_BEGUN) || !session->state.torn)
        return record_failure(session, false);
    promise(search, target == SIDE_CARD || !session->state.proven,
            "a catch-up never overwrites a drive that has taken over");
    promise(search, target != model->running && !model->is_mixture[other_side(target)],
            "a catch-up copies a whole disk to one that is not running");
    model->is_mixture[target] = true;
    crash(search, *model);
    if (!search->states.is_probing && search->steps_to_failure && !--search->steps_to_failure)
        return record_failure(session, false);
    model_copy(search->board, model, target, search->board->strategy.card_starts_drive);
    model->is_unchecked = target == SIDE_DRIVE;
    crash(search, *model);
    return session_run(session, is_last ? EVENT_CAUGHT_UP : EVENT_CAUGHT_UP_FOR_NOW)
               ? OUTCOME_DONE
               : record_failure(session, true);
}

enum outcome model_catch_up(struct search *search, struct model *model)
{
    struct session session = session_open(search, model, BOTH);
    enum side target = catch_up_target(&session.state);
    if (admit_catch_up(&session.state, false) || !may_overwrite(&session, target))
        return OUTCOME_REFUSED;
    return catch_up(&session, target, !search->board->runs_units);
}

enum outcome model_roll_back(struct search *search, struct model *model, struct attachment attached)
{
    if (!has_record(model) || attached.access[SIDE_CARD] != ACCESS_WRITABLE ||
        model->records[SIDE_CARD].is_foreign)
        return OUTCOME_REFUSED;
    struct session session = session_open(search, model, attached);
    if (admit_rollback(&session.state) || lacks_modules(&session))
        return OUTCOME_REFUSED;
    promise(search, !model->is_mixture[SIDE_CARD], "no rollback goes to a card that is a mixture");
    return outcome_if(session_run(&session, EVENT_ROLL_BACK));
}

enum outcome model_roll_back_with_data(struct search *search, struct model *model)
{
    struct session session = session_open(search, model, BOTH);
    if (admit_rollback_with_data(&session.state) || !may_overwrite(&session, SIDE_CARD))
        return OUTCOME_REFUSED;
    session_run(&session, EVENT_BRING_DATA);
    return catch_up(&session, SIDE_CARD, !search->board->runs_units);
}

void model_update_other(struct search *search, struct model *model)
{
    enum side target = other_side(model->running);
    struct session session = session_open(search, model, BOTH);
    if (!model->drive_exists || model->records[SIDE_CARD].is_foreign ||
        disk_is_needed(&session.world, target) || model->is_mixture[model->running] ||
        model->has_sole_file[target] || model->records[target].status != COPY_GOOD)
        return;
    struct model updated = *model;
    model_copy(search->board, &updated, target, false);
    if (target == SIDE_DRIVE)
        updated.has[EFFECT_HIDDEN_FOR_NOW] = updated.has[EFFECT_TRIAL_GATE] =
            updated.has[EFFECT_BEHIND_GATE] = updated.has[EFFECT_SHARED_BOOT] = false;
    else if (search->board->shares_boot && !(updated.modules[SIDE_CARD] & updated.kernel[SIDE_CARD]))
        return;
    *model = updated;
    crash(search, *model);
    session_run(&session, target == SIDE_CARD ? EVENT_CARD_UPDATED : EVENT_DRIVE_UPDATED);
}

void model_wipe_other(struct search *search, struct model *model)
{
    enum side side = other_side(model->running);
    struct session session = session_open(search, model, BOTH);
    if (model->records[SIDE_CARD].is_foreign || disk_is_needed(&session.world, side) ||
        !may_erase(&session, side) || side == SIDE_CARD)
        return;
    promise(search, !model->has[EFFECT_REDIRECT], "a drive that the card names is not wiped");
    erase_drive(model);
}

void model_shut_down(struct search *search, struct model *model, struct attachment attached,
                     enum shutdown kind)
{
    const struct boot_strategy *strategy = &search->board->strategy;
    if (has_hooks(model) && search->board->runs_units) {
        struct session session = session_open(search, model, attached);
        enum side target = shutdown_target(&session.state, model->running);
        session.world.will_power_off = kind == SHUT_DOWN_TO_POWER_OFF;
        session.world.is_hindered =
            kind == SHUT_DOWN_TO_KEXEC ||
            (kind == SHUT_DOWN_TO_FLASH && session.state.goal == GOAL_TRIAL && model->running == SIDE_CARD);
        if (!target)
            session_run(&session, EVENT_REVIEW);
        else if (may_overwrite(&session, target))
            catch_up(&session, target, true);
        else
            record_failure(&session, false);
    }
    if (strategy_is_lost_with_power(strategy) &&
        (kind == SHUT_DOWN_TO_POWER_OFF || kind == SHUT_DOWN_TO_FLASH))
        model->has[EFFECT_ONE_SHOT] = false;
    model->running = SIDE_NEITHER;
}
