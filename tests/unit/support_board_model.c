#include "support_board_model.h"

#include <stdio.h>

static bool is_readable(struct attachment attached, enum side side)
{
    return attached.access[side] >= ACCESS_READ_ONLY;
}

static bool firmware_prefers_drive(const struct model_board *board, const struct model *model)
{
    return board->firmware == FIRMWARE_DRIVE_FIRST || model->order_flashed;
}

/* As data/initramfs-fallback.sh does. */
static void run_fallback(struct model *model, struct attachment attached, bool on_card, bool root_is_broken,
                         struct model_boot *boot)
{
    bool has_card = is_readable(attached, SIDE_CARD);
    if (!model->drive_exists || !is_readable(attached, SIDE_DRIVE))
        boot->fallback = REASON_DRIVE_MISSING;
    else if (on_card && !(model->modules[SIDE_DRIVE] & boot->kernel))
        boot->fallback = REASON_KERNEL_OUTDATED;
    else if (model->has[EFFECT_BEHIND_GATE])
        boot->fallback = REASON_CATCH_UP_MISSED;
    else if (model->has[EFFECT_TRIAL_GATE] && model->trial_started)
        boot->fallback = REASON_NO_GOOD_BOOT;
    else if (model->has[EFFECT_TRIAL_GATE] && attached.access[SIDE_DRIVE] == ACCESS_READ_ONLY)
        boot->fallback = REASON_ROOT_BROKEN;
    else if (model->has[EFFECT_TRIAL_GATE])
        model->trial_started = true;
    if (boot->fallback && has_card)
        boot->root = SIDE_CARD;
    else
        boot->fallback = REASON_NONE;
    boot->resets = boot->root == SIDE_DRIVE && root_is_broken && model->has[EFFECT_TRIAL_GATE] && has_card;
}

struct model_boot model_power_on(const struct model_board *board, struct model *model,
                                 struct attachment attached, bool root_is_broken)
{
    bool is_one_shot = model->has[EFFECT_ONE_SHOT], has_card = is_readable(attached, SIDE_CARD);
    bool has_drive = model->drive_exists && is_readable(attached, SIDE_DRIVE);
    bool drive_boots = has_drive && !model->has[EFFECT_HIDDEN_FOR_NOW];
    struct model_boot boot = {0};
    model->has[EFFECT_ONE_SHOT] &= board->strategy.trial == TRIAL_EARLY_SWITCH;
    model->has_rebooted = true;
    if (board->firmware == FIRMWARE_BY_ORDER || model->has[EFFECT_ORDER])
        model->order_flashed = model->has[EFFECT_ORDER];
    bool drive_first = firmware_prefers_drive(board, model) ||
                       (is_one_shot && board->strategy.trial == TRIAL_ONE_SHOT_ORDER);
    enum side loader = drive_boots && (drive_first || !has_card) ? SIDE_DRIVE
                       : has_card                                ? SIDE_CARD
                                                                 : SIDE_NEITHER;
    /* A root-only drive has no loader in the firmware's reach, unless that is why it is hidden. */
    if (loader == SIDE_DRIVE && board->strategy.root_only && (!has_card || !board->strategy.drive_may_win))
        loader = has_card ? SIDE_CARD : SIDE_NEITHER;
    if (loader == SIDE_NEITHER)
        return boot;
    bool is_tryboot =
        is_one_shot && board->strategy.trial == TRIAL_TRYBOOT && model->has[EFFECT_CARD_TRIAL_FILES];
    boot.kernel = model->kernel[loader];
    boot.root = loader == SIDE_DRIVE || is_tryboot || model->has[EFFECT_REDIRECT] ? SIDE_DRIVE : SIDE_CARD;
    if (boot.root == SIDE_CARD && model->has[EFFECT_ONE_SHOT]) {
        /* As data/early-switch.sh does: it hands over only for a trial. */
        boot.root = SIDE_DRIVE;
        run_fallback(model, attached, true, root_is_broken, &boot);
        if (!model->has[EFFECT_TRIAL_GATE])
            boot.root = SIDE_CARD;
        else if (boot.resets)
            boot.root = SIDE_NEITHER;
        return boot;
    }
    if (boot.root == SIDE_CARD)
        return boot;
    if (model->has[loader == SIDE_CARD ? EFFECT_CARD_FALLBACK : EFFECT_DRIVE_TRIAL_FILES])
        run_fallback(model, attached, loader == SIDE_CARD, root_is_broken, &boot);
    if (boot.root == SIDE_DRIVE && (!has_drive || root_is_broken)) {
        boot.resets |= is_one_shot;
        boot.root = SIDE_NEITHER;
    }
    return boot;
}

struct state record_state(const struct model_record *record, const struct boot_strategy *strategy)
{
    struct state state = {.id = record->id,
                          .replaces = record->replaces,
                          .strategy = *strategy,
                          .goal = record->goal,
                          .reason = record->reason,
                          .sequence = record->sequence,
                          .proven = record->proven,
                          .behind = record->behind,
                          .torn = record->torn,
                          .left_torn = record->left_torn,
                          .diverged = record->diverged,
                          .settled = record->settled,
                          .expects_drive = record->expects_drive};
    state.strategy.catches_up = record->catches_up;
    return state;
}

static enum presence presence_if(bool is_present)
{
    return is_present ? PRESENCE_PRESENT : PRESENCE_ABSENT;
}

/* The kernels whose modules that root needs, and the other has. */
static uint8_t modules_due(const struct model_board *board, const struct model *model, enum side side)
{
    uint8_t needed = model->kernel[SIDE_CARD];
    if (side == SIDE_CARD && !board->shares_boot)
        needed |= model->kernel[SIDE_DRIVE];
    return needed & (uint8_t)~model->modules[side] & model->modules[other_side(side)];
}

static void observe_effects(const struct model_board *board, const struct model *model, struct world *world)
{
    const struct boot_strategy *strategy = &board->strategy;
    enum presence *effects = world->effects;
    bool sees_both = world->disks[SIDE_CARD].access >= ACCESS_READ_ONLY &&
                     world->disks[SIDE_DRIVE].access >= ACCESS_READ_ONLY;
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        effects[effect] = presence_if(model->has[effect]);
    effects[EFFECT_HIDDEN] = effects[EFFECT_HIDDEN_FOR_NOW];
    if (model->good_boot_id)
        effects[EFFECT_TRIAL_GATE] = PRESENCE_PARTIAL;
    effects[EFFECT_CARD_MODULES] =
        sees_both ? presence_if(!modules_due(board, model, SIDE_CARD)) : PRESENCE_MOOT;
    effects[EFFECT_DRIVE_MODULES] =
        sees_both ? presence_if(!modules_due(board, model, SIDE_DRIVE)) : PRESENCE_MOOT;
    effects[EFFECT_CARD_KERNEL] = sees_both && !board->shares_boot
                                      ? presence_if(model->kernel[SIDE_CARD] == model->kernel[SIDE_DRIVE])
                                      : PRESENCE_MOOT;
    if (strategy->trial != TRIAL_TRYBOOT)
        effects[EFFECT_CARD_TRIAL_FILES] = PRESENCE_MOOT;
    if (strategy->trial == TRIAL_TRYBOOT || strategy->trial == TRIAL_EARLY_SWITCH ||
        strategy->trial == TRIAL_NONE ||
        (model->has[EFFECT_HIDDEN_FOR_NOW] && !model->has[EFFECT_DRIVE_TRIAL_FILES]))
        effects[EFFECT_DRIVE_TRIAL_FILES] = PRESENCE_MOOT;
    if (!strategy->sets_order)
        effects[EFFECT_ORDER] = PRESENCE_MOOT;
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        if (effect_side(effect) && world->disks[effect_side(effect)].access < ACCESS_READ_ONLY)
            effects[effect] = PRESENCE_UNKNOWN;
}

void model_observe(const struct model_board *board, const struct model *model, struct attachment attached,
                   struct world *world)
{
    world->running = model->running;
    world->has_rebooted = model->has_rebooted;
    world->copies_are_of_one_pair = !model->records[SIDE_CARD].is_foreign;
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        struct observed_disk *disk = &world->disks[side];
        *disk = (struct observed_disk){
            .access = side == SIDE_DRIVE && !model->drive_exists ? ACCESS_ABSENT : attached.access[side],
            .is_failing = disk->is_failing};
        if (disk->access >= ACCESS_READ_ONLY) {
            disk->status = model->records[side].status;
            disk->copy = record_state(&model->records[side], &board->strategy);
        }
    }
    world->trial_is_spent = world->disks[SIDE_DRIVE].access >= ACCESS_READ_ONLY && model->trial_started &&
                            model->has[EFFECT_TRIAL_GATE];
    observe_effects(board, model, world);
    world->order_is_stuck = board->firmware == FIRMWARE_BY_STUCK_ORDER && model->order_flashed;
    bool leads = board->firmware == FIRMWARE_DRIVE_FIRST || model->has[EFFECT_ORDER] || world->order_is_stuck;
    world->precedence = board->firmware_is_unknown ? EITHER_FIRST : leads ? DRIVE_FIRST : CARD_FIRST;
}

struct model_record record_of(const struct state *state)
{
    return (struct model_record){.status = COPY_GOOD,
                                 .id = (uint8_t)state->id,
                                 .replaces = (uint8_t)state->replaces,
                                 .goal = (uint8_t)state->goal,
                                 .reason = (uint8_t)state->reason,
                                 .sequence = (uint8_t)state->sequence,
                                 .proven = state->proven,
                                 .behind = state->behind,
                                 .torn = state->torn,
                                 .left_torn = state->left_torn,
                                 .diverged = state->diverged,
                                 .settled = state->settled,
                                 .expects_drive = state->expects_drive,
                                 .catches_up = state->strategy.catches_up};
}

void model_take_step(const struct model_board *board, struct model *model, const struct decision *decision,
                     const struct action_step *step)
{
    bool applies = step->action == ACTION_APPLY;
    if (step->action == ACTION_SAVE) {
        struct state state =
            state_for(step->is_last_save ? &decision->outcome : &decision->intention, step->side);
        model->records[step->side] = record_of(&state);
    } else if (step->effect == EFFECT_CARD_MODULES || step->effect == EFFECT_DRIVE_MODULES) {
        model->modules[effect_side(step->effect)] |= modules_due(board, model, effect_side(step->effect));
    } else if (step->effect == EFFECT_CARD_KERNEL) {
        if (board->shares_boot || model->kernel[SIDE_CARD] == model->kernel[SIDE_DRIVE])
            return;
        model->kernel[SIDE_CARD] = model->kernel[SIDE_DRIVE];
        model->has[EFFECT_REDIRECT] = true;
        model->has[EFFECT_CARD_FALLBACK] = false;
    } else if (step->effect == EFFECT_DRIVE_TRIAL_FILES) {
        model->has[step->effect] = applies && !model->has[EFFECT_HIDDEN_FOR_NOW] &&
                                   board->strategy.trial != TRIAL_TRYBOOT &&
                                   board->strategy.trial != TRIAL_EARLY_SWITCH;
    } else {
        model->has[step->effect == EFFECT_HIDDEN ? EFFECT_HIDDEN_FOR_NOW : step->effect] = applies;
    }
    if (step->action != ACTION_SAVE && step->effect == EFFECT_TRIAL_GATE)
        model->good_boot_id = 0;
    /* The two gates are words in one file. */
    if (applies && (step->effect == EFFECT_TRIAL_GATE || step->effect == EFFECT_BEHIND_GATE)) {
        model->has[step->effect == EFFECT_TRIAL_GATE ? EFFECT_BEHIND_GATE : EFFECT_TRIAL_GATE] = false;
        model->trial_started = false;
    }
}

static uint8_t unused_version(const struct model *model)
{
    uint8_t used = model->kernel[SIDE_CARD] | model->kernel[SIDE_DRIVE];
    return (uint8_t)(~used & (used + 1));
}

void model_upgrade_kernel(const struct model_board *board, struct model *model, enum side side)
{
    uint8_t version = unused_version(model);
    enum side loader =
        side == SIDE_DRIVE && board->shares_boot && model->has[EFFECT_SHARED_BOOT] ? SIDE_CARD : side;
    model->modules[other_side(side)] &= (uint8_t)~version;
    /* The old kernel is removed at once, as Raspberry Pi OS does, and the menu is written anew, as
     * u-boot-menu does. */
    model->modules[side] = model->kernel[loader] = version;
    if (loader == SIDE_CARD) {
        model->has[EFFECT_REDIRECT] = side == SIDE_DRIVE;
        model->has[EFFECT_CARD_FALLBACK] = false;
    } else {
        model->has[EFFECT_DRIVE_TRIAL_FILES] = model->has[EFFECT_HIDDEN_FOR_NOW] = false;
    }
}

void model_copy(const struct model_board *board, struct model *model, enum side to, bool spares_boot)
{
    model->modules[to] = model->modules[other_side(to)];
    model->is_mixture[to] = model->card_restarted = false;
    model->has_sole_file[SIDE_CARD] = model->has_sole_file[SIDE_DRIVE] = false;
    if (to == SIDE_DRIVE) {
        model->kernel[to] = model->kernel[SIDE_CARD];
        model->has[EFFECT_DRIVE_TRIAL_FILES] = false;
        model->has[EFFECT_SHARED_BOOT] = board->strategy.root_only;
    } else if (!spares_boot) {
        model->kernel[to] = board->shares_boot ? model->kernel[to] : model->kernel[SIDE_DRIVE];
        model->has[EFFECT_REDIRECT] = model->has[EFFECT_CARD_FALLBACK] = model->has[EFFECT_CARD_TRIAL_FILES] =
            false;
    }
    model->has[to == SIDE_CARD ? EFFECT_CARD_UNITS : EFFECT_DRIVE_UNITS] =
        model->has[to == SIDE_CARD ? EFFECT_DRIVE_UNITS : EFFECT_CARD_UNITS];
}

static void normalise_versions(struct model *model)
{
    const uint8_t kernels[] = {model->kernel[SIDE_CARD], model->kernel[SIDE_DRIVE]};
    bool differ = kernels[0] != kernels[1];
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        model->modules[side] = (uint8_t)((model->modules[side] & kernels[0] ? 1 : 0) |
                                         (differ && model->modules[side] & kernels[1] ? 2 : 0));
    model->kernel[SIDE_CARD] = 1;
    model->kernel[SIDE_DRIVE] = differ ? 2 : 1;
}

void model_normalise(struct model *model, bool follows_files)
{
    struct model_record *card = &model->records[SIDE_CARD], *drive = &model->records[SIDE_DRIVE];
    bool are_same = card->id == drive->id;
    bool card_is_next = !are_same && drive->id && card->replaces == drive->id;
    bool drive_is_next = !are_same && card->id && drive->replaces == card->id;
    uint8_t card_sequence = are_same && card->sequence > drive->sequence,
            drive_sequence = are_same && drive->sequence > card->sequence;
    card->sequence = card_sequence;
    drive->sequence = drive_sequence;
    uint8_t declared = model->good_boot_id, drive_id = drive->status != COPY_GOOD ? 0 : are_same ? 1 : 2;
    model->good_boot_id = !declared ? 0 : declared == drive->id ? drive_id : declared == card->id ? 1 : 3;
    card->id = card->status == COPY_GOOD;
    drive->id = drive_id;
    card->replaces = card_is_next ? drive->id : 0;
    drive->replaces = drive_is_next ? card->id : 0;
    /* Only the search for files looks at these. */
    for (struct model_record *record = card; record <= drive; record++) {
        record->reason = follows_files && record->reason && record->goal == GOAL_DRIVE;
        record->diverged &= follows_files;
    }
    model->card_restarted &= follows_files;
    model->is_unchecked &= follows_files;
    /* The owner has given the drive up, and has been told that its files stay on it. */
    if (card->is_foreign || (card->goal >= GOAL_ROLLED_BACK && !card->behind))
        model->has_sole_file[SIDE_DRIVE] = false;
    model->trial_started &= model->has[EFFECT_TRIAL_GATE];
    normalise_versions(model);
}

void record_print_briefly(const struct model_record *record)
{
    printf("| id %d goal %d%s%s%s%s ", record->id, record->goal, record->behind ? " behind" : "",
           record->torn ? " torn" : "", record->settled ? " settled" : "",
           record->expects_drive ? " expecting" : "");
}

void model_print(const void *state)
{
    const struct model *model = state;
    printf("#     running %d, wanted %d%s, shaken %d, kernels %d/%d, modules %d/%d, files %d/%d, effects ",
           model->running, model->wanted, model->may_also_start ? " or the other" : "", model->is_shaken,
           model->kernel[1], model->kernel[2], model->modules[1], model->modules[2], model->has_sole_file[1],
           model->has_sole_file[2]);
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        if (model->has[effect])
            printf("%d ", effect);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        record_print_briefly(&model->records[side]);
    printf("\n");
}
