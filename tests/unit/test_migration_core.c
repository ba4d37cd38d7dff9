/* The migration's pure core, case by case. The cases and their notation are in migration_cases.txt. */
#include "bootshift/base/memory.h"
#include "bootshift/migration/admit.h"
#include "bootshift/migration/strategy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define LINE_LIMIT 1024

static const char *const sides[] = {"neither", "card", "drive", NULL};
static const char *const trials[] = {"no-trial",       "initramfs",    "tryboot",
                                     "one-shot-order", "early-switch", NULL};
static const char *const goals[] = {"trial", "given-up", "drive", "rolled-back", "retired", NULL};
static const char *const reasons[] = {"",
                                      "drive-missing",
                                      "root-broken",
                                      "no-good-boot",
                                      "kernel-outdated",
                                      "not-started",
                                      "interrupted",
                                      "catch-up-missed",
                                      "postponed",
                                      NULL};
static const char *const effects[] = {
    "card-modules", "drive-units", "card-units",  "shared-boot",   "trial-gate", "behind-gate",
    "parked",       "drive-files", "card-kernel", "drive-modules", "fallback",   "redirect",
    "hidden",       "order",       "card-files",  "one-shot",      NULL};
static const char *const events[] = {"review",        "boot",       "equip",          "start",
                                     "give-up",       "roll-back",  "retire",         "card-updated",
                                     "drive-updated", "bring-data", "catch-up-begun", "caught-up-for-now",
                                     "caught-up",     NULL};
static const char *const accesses[] = {"absent", "unreadable", "no-system", "read-only", NULL};
static const char *const statuses[] = {"no-record", "damaged", NULL};
static const char *const precedences[] = {"card-first", "either-first", "drive-first", NULL};
static const char *const preferences[] = {"by-order", "prefers-card", "prefers-drive", "prefers-unknown",
                                          NULL};

struct flag {
    const char *word;
    size_t offset;
};

#define FLAG(type, member)                                                                                   \
    {                                                                                                        \
#member, offsetof(struct type, member)                                                               \
    }

static const struct flag strategy_flags[] = {
    FLAG(boot_strategy, root_only),     FLAG(boot_strategy, card_starts_drive),
    FLAG(boot_strategy, drive_may_win), FLAG(boot_strategy, hides_drive),
    FLAG(boot_strategy, sets_order),    FLAG(boot_strategy, needs_manual_step),
    FLAG(boot_strategy, is_appliance),  {0}};
static const struct flag state_flags[] = {FLAG(state, proven),
                                          FLAG(state, behind),
                                          FLAG(state, torn),
                                          FLAG(state, left_torn),
                                          FLAG(state, diverged),
                                          FLAG(state, settled),
                                          FLAG(state, expects_drive),
                                          {"catches_up", offsetof(struct state, strategy.catches_up)},
                                          {0}};
static const struct flag disk_flags[] = {
    FLAG(observed_disk, is_failing), FLAG(observed_disk, is_outdated), {0}};
static const struct flag world_flags[] = {
    FLAG(world, copies_are_of_one_pair), FLAG(world, has_boot_disk),   FLAG(world, boot_disk_has_moved_on),
    FLAG(world, has_rebooted),           FLAG(world, boot_is_good),    FLAG(world, had_good_boot),
    FLAG(world, trial_is_spent),         FLAG(world, is_hindered),     FLAG(world, will_power_off),
    FLAG(world, order_is_stuck),         FLAG(world, firmware_failed), {0}};
#define FACT(member) FLAG(strategy_facts, member)
#define LOADER(member)                                                                                       \
    {                                                                                                        \
#member, offsetof(struct strategy_facts, loader) + offsetof(struct loader_facts, member)             \
    }
static const struct flag fact_flags[] = {FACT(root_only),
                                         FACT(runs_from_card),
                                         FACT(has_systemd),
                                         FACT(is_appliance),
                                         FACT(card_is_a_drive),
                                         FACT(has_boot_disk),
                                         FACT(board_is_generic),
                                         FACT(changes_order),
                                         FACT(order_reveals_drive),
                                         FACT(order_needs_owner),
                                         FACT(inherits_order),
                                         FACT(retires_order),
                                         FACT(offers_tryboot),
                                         FACT(offers_one_shot_order),
                                         FACT(has_staged_update),
                                         LOADER(can_tryboot),
                                         LOADER(resets_by_arguments),
                                         LOADER(can_fall_back),
                                         LOADER(can_switch_early),
                                         LOADER(names_root),
                                         LOADER(keeps_own_boot),
                                         {0}};

static int index_of(const char *const *words, const char *word)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

/* Sets an enum, if the word is one of its names. */
#define TAKE(target, words, word)                                                                            \
    (index_of(words, word) >= 0 && ((target) = (unsigned)index_of(words, word), true))

static bool take_flag(const struct flag *flags, void *object, const char *word)
{
    bool is_set = *word != '!';
    for (; flags->word; flags++)
        if (strcmp(flags->word, word + !is_set) == 0) {
            ((bool *)object)[flags->offset] = is_set;
            return true;
        }
    return false;
}

static const char *after(const char *word, const char *lead)
{
    return strncmp(word, lead, strlen(lead)) == 0 ? word + strlen(lead) : NULL;
}

static bool take_disk_word(struct observed_disk *disk, const char *word)
{
    struct state *state = &disk->copy;
    if (after(word, "id="))
        state->id = strtoul(after(word, "id="), NULL, 10);
    else if (after(word, "replaces="))
        state->replaces = strtoul(after(word, "replaces="), NULL, 10);
    else if (*word == '#')
        state->sequence = (unsigned)strtoul(word + 1, NULL, 10);
    else
        return TAKE(state->goal, goals, word) || TAKE(state->reason, reasons, word) ||
               TAKE(state->strategy.trial, trials, word) || TAKE(disk->access, accesses, word) ||
               TAKE(disk->status, statuses, word) || take_flag(state_flags, state, word) ||
               take_flag(strategy_flags, &state->strategy, word) || take_flag(disk_flags, disk, word);
    return true;
}

static bool take_word(struct world *world, const char *word)
{
    static const char marks[] = "?-~+=";
    const char *mark = strchr(marks, *word), *rest;
    enum effect effect;
    if (mark && TAKE(effect, effects, word + 1)) {
        world->effects[effect] = (enum presence)(mark - marks);
        return true;
    }
    if ((rest = after(word, "on-")))
        return TAKE(world->running, sides, rest) && TAKE(world->anchor, sides, rest);
    if ((rest = after(word, "from-")))
        return TAKE(world->anchor, sides, rest);
    if ((rest = after(word, "fell-back:")))
        return TAKE(world->fallback, reasons, rest);
    if ((rest = after(word, "card:")) || (rest = after(word, "drive:")))
        return take_disk_word(&world->disks[*word == 'c' ? SIDE_CARD : SIDE_DRIVE], rest);
    return TAKE(world->precedence, precedences, word) || take_flag(world_flags, world, word) ||
           (take_disk_word(&world->disks[SIDE_CARD], word) &&
            take_disk_word(&world->disks[SIDE_DRIVE], word));
}

static struct world read_world(char *words)
{
    const struct observed_disk disk = {ACCESS_WRITABLE, COPY_GOOD, .copy = {.id = 1}};
    struct world world = {.disks = {{0}, disk, disk},
                          .anchor = SIDE_CARD,
                          .copies_are_of_one_pair = true,
                          .boot_is_good = true};
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        world.effects[effect] =
            effect <= EFFECT_SHARED_BOOT || effect == EFFECT_CARD_KERNEL || effect == EFFECT_DRIVE_MODULES
                ? PRESENCE_PRESENT
                : PRESENCE_ABSENT;
    for (char *word; (word = strtok_r(words, " \n", &words));)
        if (!take_word(&world, word))
            fail_msg("unknown word: %s", word);
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) {
        enum access access = world.disks[effect_side(effect)].access;
        if (effect_side(effect) &&
            access < (effect == EFFECT_HIDDEN_FOR_NOW ? ACCESS_NO_SYSTEM : ACCESS_READ_ONLY))
            world.effects[effect] = PRESENCE_UNKNOWN;
    }
    return world;
}

static void say_if(FILE *out, bool holds, const char *word)
{
    if (holds)
        fprintf(out, " %s", word);
}

static void say_flags(FILE *out, const struct flag *flags, const void *object)
{
    for (; flags->word; flags++)
        say_if(out, ((const bool *)object)[flags->offset], flags->word);
}

static void say_state(FILE *out, const struct state *state)
{
    fprintf(out, " %s #%u", goals[state->goal], state->sequence);
    say_if(out, state->reason, reasons[state->reason]);
    say_flags(out, state_flags, state);
    if (state->id != 1)
        fprintf(out, " id=%u", (unsigned)state->id);
}

static void say_decision(FILE *out, const struct world *world, enum event event)
{
    static const char *const shortfalls[] = {"", "short:card", "short:drive", "short:firmware",
                                             "short:switch"};
    const struct decision decision = decide(world, event);
    enum shortfall shortfall = shortfall_of(world, &decision);
    say_state(out, &decision.outcome);
    fprintf(out, " |");
    FOR_EACH (step, &decision)
        if (step->action == ACTION_SAVE)
            fprintf(out, " %s:%s", step->is_last_save ? "end" : "save", sides[step->side]);
        else
            fprintf(out, " %c%s", step->action == ACTION_APPLY ? '+' : '-', effects[step->effect]);
    fprintf(out, " | next:%s", sides[decision.next]);
    for (enum side side = SIDE_NEITHER; side < SIDE_COUNT; side++)
        if (decision.is_left_undone[side])
            fprintf(out, " undone:%s", side ? sides[side] : "firmware");
    say_if(out, shortfall, shortfalls[shortfall]);
    say_if(out, decision.card_stands_in, "stands-in");
    say_if(out, decision.should_reboot, "reboots");
}

static void say_objections(FILE *out, const char *command, objection_set objections)
{
    static const char *const words[OBJECTION_COUNT] = {
        "appliance", "source-mixed", "card-mixed",   "drive-mixed", "left-mixed", "retired",   "unused",
        "adopted",   "took-over",    "back-on-card", "superseded",  "no-record",  "runs-card", "runs-drive"};
    for (enum objection each = 0; each < OBJECTION_COUNT; each++)
        if (objections & objection_bit(each))
            fprintf(out, " %s:%s", command, words[each]);
}

static void say_admissions(FILE *out, const struct world *world)
{
    const struct state state = merge(world).state;
    say_objections(out, "migrate", admit_migrate(&state));
    say_objections(out, "switch", admit_switch(&state, world->running));
    say_objections(out, "rollback", admit_rollback(&state));
    say_objections(out, "with-data", admit_rollback_with_data(&state));
    say_objections(out, "catch-up", admit_catch_up(&state, true));
    say_objections(out, "overwrite", admit_overwrite(world, catch_up_target(&state)));
    fprintf(out, " | shutdown:%s failed:%s/%s", sides[shutdown_target(&state, world->running)],
            events[event_after_failed_catch_up(&state, false)],
            events[event_after_failed_catch_up(&state, true)]);
    say_if(out, return_needs_modules(&state), "needs-modules");
}

static void say_guards(FILE *out, const struct world *world)
{
    const struct state state = merge(world).state;
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        fprintf(out, " %s:", sides[side]);
        say_if(out, disk_is_needed(world, side), "needed");
        say_if(out, erasure_needs_comparison(world, side, false), "compared");
    }
    fprintf(out, " | winner:%s", sides[hand_over_winner(world)]);
    say_if(out, boot_needs_comparison(&state, world->running, false), "looks");
    say_if(out, boot_needs_comparison(&state, world->running, true), "looks-on-a-clue");
}

static void say_route(FILE *out, const struct world *world)
{
    static const char *const whys[] = {"only-disk",  "one-shot", "firmware", "drive-hidden",
                                       "card-files", "gate",     "unknown"};
    fprintf(out, " %s %s", sides[route_of(world).side], whys[route_of(world).why]);
    say_if(out, switch_is_in_effect(world), "in-effect");
}

static void say_merged(FILE *out, const struct world *world)
{
    const struct merged merged = merge(world);
    say_state(out, &merged.state);
    say_if(out, !merged.is_ours[SIDE_CARD], "spares-card");
    say_if(out, !merged.is_ours[SIDE_DRIVE], "spares-drive");
    say_if(out, merged.is_superseded, "superseded");
}

static void say_strategy(FILE *out, char *words)
{
    struct strategy_facts facts = {.runs_from_card = true, .has_systemd = true};
    for (char *word; (word = strtok_r(words, " \n", &words));)
        if (!TAKE(facts.preference, preferences, word) && !take_flag(fact_flags, &facts, word))
            fail_msg("unknown word: %s", word);
    const struct boot_strategy strategy = choose_strategy(&facts);
    fprintf(out, " %s", trials[strategy.trial]);
    say_flags(out, strategy_flags, &strategy);
}

static void say_answer(FILE *out, char *question)
{
    static const char *const views[] = {"admit", "guard", "route", "merge", NULL};
    static void (*const sayers[])(FILE *, const struct world *) = {say_admissions, say_guards, say_route,
                                                                   say_merged};
    const char *verb = strtok_r(question, " ", &question);
    if (strcmp(verb, "choose") == 0) {
        say_strategy(out, question);
        return;
    }
    const struct world world = read_world(question);
    if (index_of(views, verb) >= 0)
        sayers[index_of(views, verb)](out, &world);
    else if (index_of(events, verb) >= 0)
        say_decision(out, &world, (enum event)index_of(events, verb));
    else
        fail_msg("unknown question: %s", verb);
}

static void each_case_gets_its_answer(void **state)
{
    FILE *cases = fopen("tests/unit/migration_cases.txt", "r");
    char line[LINE_LIMIT], expected[LINE_LIMIT], answer[LINE_LIMIT];
    size_t asked = 0, wrong = 0;
    (void)state;
    assert_non_null(cases);
    while (fgets(line, sizeof(line), cases)) {
        if (*line == '#' || *line == '\n')
            continue;
        char question[LINE_LIMIT];
        FILE *out = fmemopen(answer, sizeof(answer), "w");
        assert_true(out && fgets(expected, sizeof(expected), cases));
        memcpy(question, line, sizeof(line));
        fprintf(out, "  =");
        say_answer(out, question);
        fprintf(out, "\n");
        assert_int_equal(fclose(out), 0);
        asked++;
        if (strcmp(answer, expected) != 0 && ++wrong)
            printf("# %s# %s", line, answer);
    }
    assert_int_equal(fclose(cases), 0);
    assert_true(asked > 0);
    assert_int_equal(wrong, 0);
}

static void a_migration_begins_on_trial_unless_the_drive_has_proved_itself(void **unused)
{
    const struct boot_strategy strategy = {TRIAL_TRYBOOT, .sets_order = true};
    struct state state = {.id = 2};
    (void)unused;
    state_begin(&state, &strategy, true, SIDE_NEITHER);
    assert_true(state.behind && !state.strategy.catches_up && state.strategy.sets_order);
    state_begin(&state, &strategy, true, SIDE_CARD);
    assert_true(state.behind && state.strategy.catches_up);
    state_begin(&state, &strategy, false, SIDE_CARD);
    state_adopt(&state, NULL, SIDE_CARD);
    state_adopt(&state, &(struct state){.goal = GOAL_ROLLED_BACK, .proven = true}, SIDE_CARD);
    assert_true(state.goal == GOAL_TRIAL && !state.behind && !state.strategy.catches_up && !state.proven);
    struct state running = state, earlier = state, handed = state_handed_over(&state, 3);
    state_adopt(&running, NULL, SIDE_DRIVE);
    state_adopt(&earlier, &(struct state){.goal = GOAL_DRIVE}, SIDE_CARD);
    assert_true(running.goal == GOAL_DRIVE && running.proven && state_equal(&running, &earlier));
    assert_true(handed.goal == GOAL_DRIVE && handed.proven && handed.id == 3 && handed.replaces == 2);
}

static void the_anchor_always_has_a_good_copy(void **unused)
{
    static const struct {
        const char *world;
        bool is_new, is_replaced, other_is_kept;
    } cases[] = {{"card:damaged id=2", false, true, true},
                 {"", false, false, true},
                 {"", true, true, false},
                 {"id=2", true, false, true}};
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *words = xstrdup(cases[i].world);
        struct world world = read_world(words);
        const struct observed_disk *own = &world.disks[SIDE_CARD];
        world_anchor(&world, &(struct state){.id = 2, .behind = true}, cases[i].is_new);
        assert_true(own->status == COPY_GOOD && own->copy.behind == cases[i].is_replaced &&
                    own->is_outdated == cases[i].is_replaced);
        assert_int_equal(world.disks[SIDE_DRIVE].status, cases[i].other_is_kept ? COPY_GOOD : COPY_NONE);
    }
}

static void the_script_confirms_only_a_trial(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < 4; i++) {
        AUTO_FREE char *words =
            xstrdup(((const char *[]){"trial", "trial behind", "given-up", "drive:damaged"})[i]);
        struct world world = read_world(words);
        const struct observed_disk *drive = &world.disks[SIDE_DRIVE];
        world_take_confirmation(&world);
        assert_int_equal((drive->copy.goal == GOAL_DRIVE) + drive->copy.proven + drive->is_outdated,
                         i ? 0 : 3);
    }
}

static void a_failed_step_puts_only_its_own_side_out_of_reach(void **unused)
{
    static const struct action_step steps[SIDE_COUNT] = {{ACTION_APPLY, EFFECT_ORDER, 0, false},
                                                         {ACTION_REVERT, EFFECT_REDIRECT, 0, false},
                                                         {ACTION_SAVE, 0, SIDE_DRIVE, false}};
    (void)unused;
    for (enum side side = SIDE_NEITHER; side < SIDE_COUNT; side++) {
        struct world world = {0};
        world_fail(&world, &steps[side]);
        assert_true(world.firmware_failed == !side &&
                    world.disks[SIDE_CARD].is_failing == (side == SIDE_CARD) &&
                    world.disks[SIDE_DRIVE].is_failing == (side == SIDE_DRIVE));
    }
    assert_int_equal(other_side(SIDE_NEITHER), SIDE_NEITHER);
}

static void a_step_leaves_the_world_as_it_would_be_observed(void **unused)
{
    struct world world = {
        .effects = {[EFFECT_REDIRECT] = PRESENCE_PRESENT, [EFFECT_CARD_KERNEL] = PRESENCE_ABSENT}};
    (void)unused;
    world_advance(&world, &(struct decision){0},
                  &(struct action_step){ACTION_REVERT, EFFECT_REDIRECT, 0, false});
    assert_int_equal(world.effects[EFFECT_REDIRECT], PRESENCE_ABSENT);
    world_advance(&world, &(struct decision){0},
                  &(struct action_step){ACTION_APPLY, EFFECT_CARD_KERNEL, 0, false});
    assert_int_equal(world.effects[EFFECT_DRIVE_MODULES], PRESENCE_PRESENT);
}

static void a_trial_that_needs_nothing_of_the_loader_suits_any(void **unused)
{
    (void)unused;
    assert_true(trial_suits_loader(TRIAL_NONE, &(struct loader_facts){0}));
    assert_true(trial_suits_loader(TRIAL_ONE_SHOT_ORDER, &(struct loader_facts){0}));
}

static void states_that_differ_in_anything_are_unequal(void **unused)
{
    const struct state plain = {0},
                       others[] = {{.id = 1},         {.goal = GOAL_DRIVE},   {.reason = REASON_POSTPONED},
                                   {.sequence = 1},   {.proven = true},       {.behind = true},
                                   {.torn = true},    {.left_torn = true},    {.diverged = true},
                                   {.settled = true}, {.expects_drive = true}};
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_true(state_equal(&others[i], &others[i]) && !state_equal(&plain, &others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_case_gets_its_answer),
        cmocka_unit_test(a_migration_begins_on_trial_unless_the_drive_has_proved_itself),
        cmocka_unit_test(the_anchor_always_has_a_good_copy),
        cmocka_unit_test(the_script_confirms_only_a_trial),
        cmocka_unit_test(a_failed_step_puts_only_its_own_side_out_of_reach),
        cmocka_unit_test(a_step_leaves_the_world_as_it_would_be_observed),
        cmocka_unit_test(a_trial_that_needs_nothing_of_the_loader_suits_any),
        cmocka_unit_test(states_that_differ_in_anything_are_unequal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
