#include "support_session.h"

#include "bootshift/base/memory.h"

#include <string.h>

void promise(struct search *search, bool holds, const char *words)
{
    require(&search->states, holds, words);
}

void reach(struct search *search, struct model model)
{
    model_normalise(&model, search->mishaps & WITH_FILES);
    states_add(&search->states, &model, sizeof(model));
}

void crash(struct search *search, struct model model)
{
    if (!(search->mishaps & WITH_CRASHES) || search->states.is_probing)
        return;
    model.running = SIDE_NEITHER;
    model.has[EFFECT_ONE_SHOT] &= search->board->strategy.trial == TRIAL_EARLY_SWITCH;
    model.is_shaken = true;
    reach(search, model);
}

bool has_both(const struct model *model, struct attachment attached)
{
    return model->drive_exists && attached.access[SIDE_CARD] == ACCESS_WRITABLE &&
           attached.access[SIDE_DRIVE] == ACCESS_WRITABLE;
}

bool has_record(const struct model *model)
{
    const struct model_record *record = &model->records[model->running];
    return record->status == COPY_GOOD && !record->is_foreign;
}

void erase_drive(struct model *model)
{
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        model->has[effect] &= effect_side(effect) != SIDE_DRIVE;
    model->records[SIDE_DRIVE] = (struct model_record){0};
    model->drive_exists = model->is_mixture[SIDE_DRIVE] = model->may_also_start = model->modules[SIDE_DRIVE] =
        0;
    model->good_boot_id = model->has_sole_file[SIDE_CARD] = model->has_sole_file[SIDE_DRIVE] = 0;
    model->card_restarted = model->is_unchecked = false;
    model->kernel[SIDE_DRIVE] = model->kernel[SIDE_CARD];
    model->wanted = SIDE_CARD;
}

static void observe(struct session *session)
{
    const struct model *model = session->model;
    struct world *world = &session->world;
    model_observe(session->search->board, model, session->attached, world);
    if (session->is_new) {
        world->copies_are_of_one_pair = world->disks[SIDE_DRIVE].status == COPY_GOOD;
        if (model->trial_started)
            world->effects[EFFECT_TRIAL_GATE] = PRESENCE_PARTIAL;
        world_anchor(world, &session->state, true);
    }
    session->state = merge(world).state;
    world->had_good_boot =
        world->disks[SIDE_DRIVE].access >= ACCESS_READ_ONLY && model->good_boot_id == session->state.id;
}

struct session session_open(struct search *search, struct model *model, struct attachment attached)
{
    struct session session = {search, model, attached,
                              .world = {.anchor = model->running, .boot_is_good = true}};
    observe(&session);
    return session;
}

struct session session_new(struct search *search, struct model *model, const struct state *state)
{
    return (struct session){search, model, BOTH, true, *state, .world = {.anchor = SIDE_CARD}};
}

static bool is_asked(enum event event)
{
    return event == EVENT_EQUIP || event == EVENT_START || event == EVENT_ROLL_BACK ||
           event == EVENT_RETIRE || event == EVENT_BRING_DATA;
}

static void check_step(struct session *session, const struct action_step *step, enum event event)
{
    struct search *search = session->search;
    const struct state *saved = &session->decision.intention;
    enum side side = step_side(step);
    const struct model_record *present = &session->model->records[side];
    promise(search, side ? !session->world.disks[side].is_failing : !session->world.firmware_failed,
            "what has failed a write is not written again");
    promise(search, !side || session->attached.access[side] == ACCESS_WRITABLE,
            "only a writable disk is written");
    promise(search, present->status != COPY_DAMAGED || is_asked(event),
            "a disk whose record is damaged is written only by a command");
    if (step->action != ACTION_SAVE)
        return;
    promise(search,
            !present->is_foreign && (side == SIDE_DRIVE || is_asked(event) || present->id == saved->id ||
                                     present->id == saved->replaces || saved->proven),
            "no record replaces another migration's");
    if (present->status == COPY_GOOD && present->id == saved->id)
        promise(search, saved->goal >= present->goal && saved->proven >= present->proven,
                "the goal only rises, and a good boot is never forgotten");
}

/* Which disk the owner would want to start, from what has been asked and which disk has been in use. */
static void follow_use(struct session *session, const struct state *state, enum event event)
{
    struct model *model = session->model;
    const struct model_record *card = &model->records[SIDE_CARD];
    bool sets_goal =
        (is_asked(event) && event != EVENT_EQUIP) || event == EVENT_GIVE_UP || event >= EVENT_CATCH_UP_BEGUN;
    bool card_was_asked_for = card->is_foreign || (card->goal >= GOAL_ROLLED_BACK && !card->behind);
    bool drive_has_run =
        (event == EVENT_BOOT && model->running == SIDE_DRIVE) || session->world.had_good_boot;
    if (sets_goal && (card->id == state->id || (state->proven && card->goal < GOAL_ROLLED_BACK))) {
        model->wanted = (uint8_t)state_destination(state);
        /* Until the drive has started, the card holds all that it does. */
        model->may_also_start = state->goal == GOAL_TRIAL && !state->behind;
    } else if (drive_has_run && state->goal == GOAL_DRIVE && !card_was_asked_for &&
               (model->may_also_start || session->attached.access[SIDE_CARD] < ACCESS_READ_ONLY)) {
        model->wanted = SIDE_DRIVE;
        model->may_also_start = false;
    } else if (event == EVENT_BOOT && model->running == SIDE_CARD && model->may_also_start &&
               card->id == state->id && (state->strategy.catches_up || state->goal == GOAL_GIVEN_UP)) {
        model->wanted = SIDE_CARD;
        model->may_also_start = false;
    }
}

/* Returns whether none failed. */
static bool take_steps(struct session *session, enum event event)
{
    struct search *search = session->search;
    FOR_EACH (step, &session->decision) {
        bool fails = !search->states.is_probing && search->steps_to_failure && !--search->steps_to_failure;
        check_step(session, step, event);
        if (!fails || search->failure_takes_effect) {
            model_take_step(search->board, session->model, &session->decision, step);
            if (step->action == ACTION_SAVE)
                follow_use(session, &session->decision.intention, event);
        }
        if (fails) {
            world_fail(&session->world, step);
            return false;
        }
        world_advance(&session->world, &session->decision, step);
        struct model crashed = *session->model;
        /* The drive has no table yet. */
        if (event == EVENT_EQUIP)
            erase_drive(&crashed);
        crash(search, crashed);
    }
    return true;
}

static void check_second_run(const struct session *first, enum event event)
{
    struct model again = *first->model;
    struct session second = *first;
    second.model = &again;
    observe(&second);
    struct decision decision = first->search->decide(&second.world, event);
    FOR_EACH (step, &decision)
        model_take_step(first->search->board, &again, &decision, step);
    promise(first->search, memcmp(&again, first->model, sizeof(again)) == 0, "a second run changes nothing");
}

bool session_run(struct session *session, enum event event)
{
    struct model *model = session->model;
    const struct world *world = &session->world;
    const struct decision *decision = &session->decision;
    observe(session);
    do
        session->decision = session->search->decide(world, event);
    while (!take_steps(session, event));
    session->state = decision->outcome;
    if (event == EVENT_BOOT)
        follow_use(session, &decision->outcome, event);
    model->has_rebooted &= event != EVENT_START && event != EVENT_CAUGHT_UP;
    model->card_restarted |= decision->card_stands_in && !world->disks[SIDE_CARD].is_failing;
    bool has_failed =
        world->firmware_failed || world->disks[SIDE_CARD].is_failing || world->disks[SIDE_DRIVE].is_failing;
    bool is_whole = has_both(model, session->attached) && !has_failed && !merge(world).is_superseded &&
                    model->records[SIDE_CARD].status == COPY_GOOD &&
                    model->records[SIDE_DRIVE].status == COPY_GOOD;
    model->is_shaken =
        !is_whole && (model->is_shaken || has_failed || decision->count ||
                      decision->is_left_undone[SIDE_CARD] || decision->is_left_undone[SIDE_DRIVE]);
    model->upgrade_is_open &= !is_whole;
    /* Which disk the firmware prefers once an inherited order is taken back shows only afterwards. */
    bool is_foreseen =
        !has_failed && !(decision->outcome.strategy.sets_order && decision->outcome.strategy.drive_may_win &&
                         !decision->outcome.settled);
    if ((event == EVENT_REVIEW || event == EVENT_ROLL_BACK) && is_foreseen &&
        !session->search->states.is_probing)
        check_second_run(session, event);
    return shortfall_of(world, decision) == SHORTFALL_NONE;
}
