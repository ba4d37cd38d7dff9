#include "support_third_disk.h"

#include "bootshift/base/memory.h"
#include "bootshift/migration/admit.h"
#include "support_board_model.h"

#include <stdio.h>

enum disk {
    NO_DISK,
    CARD,
    OLD,
    NEW,
    DISK_COUNT
};
enum migration {
    FIRST_MOVE = 1,
    SECOND_MOVE,
    HANDED_TO_NEW,
    HANDED_TO_OLD
};
enum gate {
    GATE_OPEN,
    GATE_PENDING,
    GATE_STARTED,
    GATE_BEHIND
};

/* Plain bytes, for hashing. The card is always in, and is always what the firmware starts. */
struct trio {
    struct model_record records[DISK_COUNT];
    uint8_t drive_of[DISK_COUNT]; /* in that disk's record */
    uint8_t gate[DISK_COUNT], has_units[DISK_COUNT];
    uint8_t named, falls_from, falls_to; /* the card's root=, and its initramfs's way back */
    uint8_t has_tryboot_files, is_armed, new_is_hidden;
    uint8_t running, has_rebooted;
    uint8_t wanted, may_also_start, is_shaken; /* as in struct model */
};

struct trio_search {
    struct states states;
    const struct boot_strategy *way;
    enum disk absent;
};

/* One process. */
struct trio_session {
    struct trio_search *search;
    struct trio *trio;
    enum disk disks[SIDE_COUNT];
    bool is_new;
    struct state state;
    struct world world;
};

static void reach(struct trio_search *search, struct trio trio)
{
    const struct trio before = trio;
    for (enum disk disk = CARD; disk < DISK_COUNT; disk++) {
        struct model_record *record = &trio.records[disk];
        record->sequence = record->reason = record->diverged = 0;
        for (enum disk other = CARD; other < DISK_COUNT; other++)
            record->sequence |= before.records[other].id == record->id &&
                                before.records[other].sequence < before.records[disk].sequence;
    }
    states_add(&search->states, &trio, sizeof(trio));
}

static void crash(struct trio_search *search, struct trio trio)
{
    trio.running = trio.is_armed = 0;
    trio.is_shaken = true;
    reach(search, trio);
}

static bool is_attached(const struct trio_search *search, const struct trio *trio, enum disk disk)
{
    return disk != search->absent && trio->drive_of[disk];
}

static enum disk card_in(enum migration migration)
{
    return migration == SECOND_MOVE ? OLD : CARD;
}

static enum presence presence_if(bool is_present)
{
    return is_present ? PRESENCE_PRESENT : PRESENCE_ABSENT;
}

static void observe_effects(struct trio_session *session)
{
    const struct trio *trio = session->trio;
    struct world *world = &session->world;
    enum presence *effects = world->effects;
    enum disk card = session->disks[SIDE_CARD], drive = session->disks[SIDE_DRIVE];
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        effects[effect] = PRESENCE_MOOT;
    effects[EFFECT_CARD_UNITS] = presence_if(trio->has_units[card]);
    effects[EFFECT_DRIVE_UNITS] = presence_if(trio->has_units[drive]);
    effects[EFFECT_TRIAL_GATE] =
        presence_if(trio->gate[drive] == GATE_PENDING || trio->gate[drive] == GATE_STARTED);
    effects[EFFECT_BEHIND_GATE] = presence_if(trio->gate[drive] == GATE_BEHIND);
    effects[EFFECT_HIDDEN_FOR_NOW] = presence_if(drive == NEW && trio->new_is_hidden);
    effects[EFFECT_CARD_TRIAL_FILES] = presence_if(trio->has_tryboot_files);
    effects[EFFECT_ONE_SHOT] = presence_if(trio->is_armed);
    /* What an earlier migration left on the card is not the second move's to take back. */
    enum presence otherwise = world->has_boot_disk ? PRESENCE_ABSENT : PRESENCE_PARTIAL;
    effects[EFFECT_REDIRECT] = trio->named == drive  ? PRESENCE_PRESENT
                               : trio->named == CARD ? PRESENCE_ABSENT
                                                     : otherwise;
    effects[EFFECT_CARD_FALLBACK] = trio->falls_from == drive && trio->falls_to == card ? PRESENCE_PRESENT
                                    : trio->falls_from                                  ? otherwise
                                                                                        : PRESENCE_ABSENT;
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        if (effect_side(effect) && !world->disks[effect_side(effect)].access)
            effects[effect] = PRESENCE_UNKNOWN;
    world->trial_is_spent = world->disks[SIDE_DRIVE].access && trio->gate[drive] == GATE_STARTED;
}

static void observe(struct trio_session *session)
{
    const struct trio *trio = session->trio;
    struct world *world = &session->world;
    enum disk other = session->disks[other_side(world->anchor)];
    world->has_boot_disk = session->disks[SIDE_CARD] == OLD;
    world->boot_disk_has_moved_on = world->has_boot_disk && trio->records[CARD].id == HANDED_TO_NEW;
    world->precedence = world->has_boot_disk ? EITHER_FIRST : CARD_FIRST;
    world->has_rebooted = trio->has_rebooted;
    world->copies_are_of_one_pair = trio->records[other].id &&
                                    card_in(trio->records[other].id) == session->disks[SIDE_CARD] &&
                                    trio->drive_of[other] == session->disks[SIDE_DRIVE];
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        enum disk disk = session->disks[side];
        const struct model_record *record = &trio->records[disk];
        world->disks[side] = is_attached(session->search, trio, disk)
                                 ? (struct observed_disk){.access = ACCESS_WRITABLE,
                                                          .status = record->status,
                                                          .copy = record_state(record, session->search->way)}
                                 : (struct observed_disk){0};
        world->running = disk == trio->running ? side : world->running;
    }
    observe_effects(session);
    if (session->is_new)
        world_anchor(world, &session->state, true);
    session->state = merge(world).state;
}

/* By that disk's own record. */
static struct trio_session open_session(struct trio_search *search, struct trio *trio, enum disk disk)
{
    enum disk card = card_in(trio->records[disk].id);
    struct trio_session session = {
        search,
        trio,
        {0, card, trio->drive_of[disk]},
        .world = {.anchor = disk == card ? SIDE_CARD : SIDE_DRIVE, .boot_is_good = true}};
    observe(&session);
    return session;
}

static void change_effect(struct trio *trio, enum effect effect, bool applies, enum disk card,
                          enum disk drive)
{
    enum gate gate = effect == EFFECT_TRIAL_GATE ? GATE_PENDING : GATE_BEHIND;
    if (effect == EFFECT_CARD_UNITS || effect == EFFECT_DRIVE_UNITS) {
        trio->has_units[effect == EFFECT_CARD_UNITS ? card : drive] = applies;
    } else if (effect == EFFECT_TRIAL_GATE || effect == EFFECT_BEHIND_GATE) {
        bool is_own_word = (trio->gate[drive] == GATE_BEHIND) == (gate == GATE_BEHIND);
        trio->gate[drive] = (uint8_t)(applies ? gate : is_own_word ? GATE_OPEN : trio->gate[drive]);
    } else if (effect == EFFECT_CARD_FALLBACK) {
        trio->falls_from = (uint8_t)(applies ? drive : NO_DISK);
        trio->falls_to = (uint8_t)(applies ? card : NO_DISK);
    } else if (effect == EFFECT_REDIRECT) {
        trio->named = (uint8_t)(applies ? drive : card);
    } else if (effect == EFFECT_HIDDEN_FOR_NOW) {
        trio->new_is_hidden = applies;
    } else if (effect == EFFECT_CARD_TRIAL_FILES) {
        trio->has_tryboot_files = applies;
    } else if (effect == EFFECT_ONE_SHOT) {
        trio->is_armed = applies;
    }
}

static void save(struct trio_session *session, const struct state *state, enum side side)
{
    struct trio *trio = session->trio;
    enum disk disk = session->disks[side];
    require(&session->search->states, state->id >= trio->records[disk].id,
            "no record replaces a later migration's");
    trio->records[disk] = record_of(state);
    trio->drive_of[disk] = session->disks[SIDE_DRIVE];
    if (state->id >= SECOND_MOVE && !merge(&session->world).is_superseded &&
        (side == session->world.running || !session->search->absent)) {
        trio->wanted = session->disks[state_destination(state)];
        trio->may_also_start = state_phase(state) == PHASE_TRIAL;
    }
}

static bool run(struct trio_session *session, enum event event)
{
    struct trio *trio = session->trio;
    observe(session);
    struct decision decision = decide(&session->world, event);
    FOR_EACH (step, &decision) {
        world_advance(&session->world, &decision, step);
        if (step->action == ACTION_SAVE)
            save(session, &session->world.disks[step->side].copy, step->side);
        else
            change_effect(trio, step->effect, step->action == ACTION_APPLY, session->disks[SIDE_CARD],
                          session->disks[SIDE_DRIVE]);
        /* A drive without a table cannot start. */
        if (event != EVENT_EQUIP)
            crash(session->search, *trio);
    }
    session->state = decision.outcome;
    trio->has_rebooted &= event != EVENT_START && event != EVENT_CAUGHT_UP;
    bool is_in_charge = session->state.id == SECOND_MOVE ? trio->records[CARD].id == FIRST_MOVE
                                                         : !merge(&session->world).is_superseded;
    trio->is_shaken = session->search->absent || (trio->is_shaken && !is_in_charge);
    return !shortfall_of(&session->world, &decision);
}

static void hand_over(struct trio_session *ended)
{
    enum side winner = hand_over_winner(&ended->world);
    if (winner == SIDE_NEITHER)
        return;
    struct trio_session session = {
        ended->search,
        ended->trio,
        {0, CARD, ended->disks[winner]},
        true,
        state_handed_over(&ended->state, winner == SIDE_CARD ? HANDED_TO_OLD : HANDED_TO_NEW),
        .world = {.anchor = SIDE_CARD}};
    require(&ended->search->states, ended->trio->named == ended->disks[winner],
            "the card is handed to the drive that it starts");
    run(&session, EVENT_START);
}

/* As the firmware and data/initramfs-fallback.sh do. */
static enum disk power_on(const struct trio_search *search, struct trio *trio, bool new_is_broken,
                          enum reason *reason)
{
    bool tries_new = trio->is_armed && trio->has_tryboot_files;
    trio->is_armed = false;
    trio->has_rebooted = true;
    if (tries_new && is_attached(search, trio, NEW) && !new_is_broken)
        return NEW;
    enum disk root = trio->named;
    bool is_broken = root == NEW && new_is_broken;
    if (trio->falls_from == root) {
        *reason = !is_attached(search, trio, root)  ? REASON_DRIVE_MISSING
                  : trio->gate[root] == GATE_BEHIND ? REASON_CATCH_UP_MISSED
                  : trio->gate[root] == GATE_STARTED || (trio->gate[root] && is_broken) ? REASON_NO_GOOD_BOOT
                                                                                        : REASON_NONE;
        if (trio->gate[root] == GATE_PENDING && is_attached(search, trio, root))
            trio->gate[root] = GATE_STARTED;
        if (*reason)
            return is_attached(search, trio, trio->falls_to) ? trio->falls_to : NO_DISK;
    }
    return is_attached(search, trio, root) && !is_broken ? root : NO_DISK;
}

/* Once the move has ended, the card has to be the winner's way back, as it was the old drive's. */
static void check_handed_over(struct trio_search *search, struct trio trio)
{
    enum reason reason = REASON_NONE;
    struct trio_search without = {.way = search->way, .absent = trio.running};
    require(&search->states,
            trio.records[CARD].id > SECOND_MOVE && trio.records[trio.running].id == trio.records[CARD].id &&
                trio.drive_of[CARD] == trio.running && trio.has_units[trio.running] &&
                (search->way->trial == TRIAL_NONE || power_on(&without, &trio, false, &reason) == CARD),
            "a move that has ended leaves the card and the winner a pair");
}

static void boot(struct trio_search *search, struct trio *trio, bool new_is_broken)
{
    enum reason reason = REASON_NONE;
    enum disk root = trio->running = power_on(search, trio, new_is_broken, &reason);
    if (!search->absent && !trio->is_shaken && !(new_is_broken && search->way->trial == TRIAL_NONE))
        require(&search->states,
                new_is_broken ? root == OLD : root == trio->wanted || (root == OLD && trio->may_also_start),
                "the drive with the newest data starts");
    if (!root)
        return;
    /* A rollback that was cut short before the card had heard of it does not count. */
    if (root == trio->drive_of[CARD] && trio->records[CARD].id > SECOND_MOVE &&
        trio->records[root].id > SECOND_MOVE)
        trio->wanted = root;
    crash(search, *trio);
    struct trio_session session = open_session(search, trio, root);
    session.world.fallback = reason;
    if (trio->has_units[root]) {
        run(&session, EVENT_BOOT);
        hand_over(&session);
    }
    bool has_ended =
        session.state.id >= SECOND_MOVE && session.state.goal != GOAL_TRIAL && !session.state.behind;
    if (!search->absent && has_ended && root == trio->wanted && root == trio->named)
        check_handed_over(search, *trio);
}

static void catch_up(struct trio_session *session, enum side target, bool is_last)
{
    if (!session->search->absent && !admit_overwrite(&session->world, target) &&
        run(session, EVENT_CATCH_UP_BEGUN))
        run(session, is_last ? EVENT_CAUGHT_UP : EVENT_CAUGHT_UP_FOR_NOW);
}

static void shut_down(struct trio_search *search, struct trio *trio)
{
    struct trio_session session = open_session(search, trio, trio->running);
    enum side target = shutdown_target(&session.state, session.world.running);
    if (trio->has_units[trio->running] && target && !search->absent)
        catch_up(&session, target, true);
    else if (trio->has_units[trio->running])
        run(&session, EVENT_REVIEW);
    trio->running = NO_DISK;
}

static void migrate(struct trio_search *search, struct trio *trio, bool catches_up)
{
    struct trio_session session = {search,
                                   trio,
                                   {0, OLD, NEW},
                                   true,
                                   {.id = SECOND_MOVE, .replaces = FIRST_MOVE},
                                   .world = {.anchor = SIDE_CARD}};
    state_begin(&session.state, search->way, catches_up, SIDE_CARD);
    trio->drive_of[NEW] = NEW;
    run(&session, EVENT_EQUIP);
    crash(search, *trio);
    run(&session, EVENT_START);
}

static void roll_back(struct trio_search *search, struct trio *trio, bool with_data)
{
    struct trio_session session = open_session(search, trio, trio->running);
    if (search->absent == OLD || (trio->running == NEW && merge(&session.world).is_superseded))
        return;
    if (!with_data && !admit_rollback(&session.state) && run(&session, EVENT_ROLL_BACK))
        hand_over(&session);
    if (with_data && !search->absent && !admit_rollback_with_data(&session.state) &&
        !admit_overwrite(&session.world, SIDE_CARD) && run(&session, EVENT_BRING_DATA))
        catch_up(&session, SIDE_CARD, false);
}

/* `wipe` goes by the record of the disk that it is given. */
static void check_guard(struct trio_search *search, struct trio *trio)
{
    struct trio_session session = open_session(search, trio, trio->named);
    bool is_root_only = search->way->root_only || session.state.id == SECOND_MOVE;
    if (trio->named != CARD && is_root_only)
        require(&search->states, disk_is_needed(&session.world, session.world.anchor),
                "the drive that the card starts is not wiped");
}

#define EVENT(name, call)                                                                                    \
    if (!search->states.broken_promise) {                                                                    \
        struct trio trio = *state;                                                                           \
        search->states.from.event = name;                                                                    \
        call;                                                                                                \
        reach(search, trio);                                                                                 \
    }

static void leave(struct trio_search *search, const struct trio *state)
{
    enum migration own = state->records[state->running].id;
    if (!search->absent)
        EVENT("wipe", check_guard(search, &trio));
    if (!state->running) {
        EVENT("boot", boot(search, &trio, false));
        if (state->records[NEW].id == SECOND_MOVE && state->records[NEW].goal == GOAL_TRIAL)
            EVENT("boot, with a broken new root", boot(search, &trio, true));
    } else if (state->running != search->absent) {
        EVENT("reboot", shut_down(search, &trio));
        EVENT("power cut", trio.running = trio.is_armed = 0);
        for (int flag = 0; flag < 2; flag++)
            if (own == SECOND_MOVE) {
                EVENT(flag ? "rollback --with-data" : "rollback", roll_back(search, &trio, flag));
            } else if (own == FIRST_MOVE && state->running == OLD && !search->absent) {
                EVENT(flag ? "migrate" : "migrate --no-catch-up", migrate(search, &trio, flag));
            }
    }
}

static void print_trio(const void *state)
{
    const struct trio *trio = state;
    printf("#     running %d, wanted %d, shaken %d, named %d, fallback %d to %d ", trio->running,
           trio->wanted, trio->is_shaken, trio->named, trio->falls_from, trio->falls_to);
    for (enum disk disk = CARD; disk < DISK_COUNT; disk++)
        record_print_briefly(&trio->records[disk]);
    printf("\n");
}

struct search_result search_third_disk(const struct boot_strategy *way)
{
    static const char *const words[DISK_COUNT] = {"all in", NULL, "old drive absent", "new drive absent"};
    const struct model_record arrived =
        record_of(&(struct state){.id = FIRST_MOVE, .goal = GOAL_DRIVE, .proven = true, .settled = true});
    struct trio_search search = {.way = way};
    struct states *states = &search.states;
    reach(&search, (struct trio){.records = {[CARD] = arrived, [OLD] = arrived},
                                 .drive_of = {[CARD] = OLD, [OLD] = OLD},
                                 .has_units = {[CARD] = true, [OLD] = true},
                                 .named = OLD,
                                 .running = OLD,
                                 .wanted = OLD,
                                 .falls_from = way->trial ? OLD : NO_DISK,
                                 .falls_to = way->trial ? CARD : NO_DISK});
    for (size_t next = 0; next < states->count && !states->broken_promise; next++) {
        const struct trio state = *(const struct trio *)states->items[next].bytes;
        states->from.parent = (uint32_t)next;
        for (search.absent = NO_DISK; search.absent < DISK_COUNT && !states->broken_promise;
             search.absent++) {
            states->from.circumstances = words[search.absent];
            if (search.absent != CARD)
                leave(&search, &state);
        }
    }
    if (states->broken_promise) {
        printf("# a third disk, trial %d%s", way->trial, way->root_only ? ", root-only" : "");
        states_tell(states, print_trio);
    }
    return states_finish(states);
}
