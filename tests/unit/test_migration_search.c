/* Every state that a migration can reach, on each kind of board; and proof that the search can fail. */
#include "bootshift/base/memory.h"
#include "bootshift/migration/strategy.h"
#include "support_boards.h"
#include "support_search.h"
#include "support_third_disk.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define DISKS (WITH_ABSENT_DISKS | WITH_FAULTY_DISKS)

/* The states multiply, so the mishaps come a few at a time. Cheapest first. */
static const struct {
    unsigned mishaps;
    size_t stride; /* the short search takes every so many boards; none with 0 */
} searches[] = {
    {WITH_UPGRADES, 1},
    {WITH_CRASHES, 1},
    {DISKS, 1},
    {WITH_SECOND_MOVES | WITH_BAD_BOOTS | WITH_HINDRANCES, 1},
    {WITH_ABSENT_DISKS | WITH_BAD_BOOTS | WITH_FILES, 1},
    {WITH_ABSENT_DISKS | WITH_DAMAGED_RECORDS, 1},
    {DISKS | WITH_UPGRADES, 1},
    {WITH_ABSENT_DISKS | WITH_SECOND_MOVES | WITH_FILES, 1},
    {WITH_CRASHES | WITH_SECOND_MOVES | WITH_BAD_BOOTS | WITH_HINDRANCES, 2},
    {WITH_FAILING_STEPS, 3},
    {WITH_CRASHES | WITH_ABSENT_DISKS | WITH_UPGRADES, 7},
    {WITH_CRASHES | WITH_ABSENT_DISKS | WITH_SECOND_MOVES, 11},
    {WITH_CRASHES | WITH_ABSENT_DISKS | WITH_BAD_BOOTS | WITH_HINDRANCES, 0},
    {WITH_CRASHES | WITH_ABSENT_DISKS | WITH_DAMAGED_RECORDS, 0},
    {WITH_CRASHES | WITH_ABSENT_DISKS | WITH_FILES, 0},
    {DISKS | WITH_SECOND_MOVES | WITH_UPGRADES | WITH_DAMAGED_RECORDS, 0},
    {WITH_CRASHES | DISKS | WITH_SECOND_MOVES | WITH_UPGRADES, 0},
};

static void every_promise_holds_in_every_state(void **state)
{
    struct model_boards boards = boards_list();
    bool is_long = getenv("LONG_SEARCH");
    const char *broken = NULL;
    size_t states = 0;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(searches) && !broken; i++) {
        size_t stride = is_long ? 1 : searches[i].stride;
        for (size_t board = stride ? i % stride : boards.count; board < boards.count && !broken;
             board += stride) {
            struct search_result result =
                search_states(&boards.items[board], searches[i].mishaps, decide, true);
            states += result.states;
            broken = result.broken_promise;
        }
    }
    printf("# %zu states on %zu boards\n", states, boards.count);
    free(boards.items);
    assert_null(broken);
}

static void they_hold_under_a_third_disks_kernel(void **state)
{
    size_t states = 0;
    (void)state;
    for (unsigned bits = 0; bits < 8; bits++) {
        const struct boot_strategy strategy = choose_strategy(&(struct strategy_facts){
            .preference = PREFERS_CARD,
            .runs_from_card = true,
            .has_systemd = true,
            .card_is_a_drive = true,
            .has_boot_disk = true,
            .root_only = bits & 1,
            .offers_tryboot = bits & 2,
            .loader = {.can_tryboot = true, .resets_by_arguments = true, .can_fall_back = bits & 4}});
        struct search_result result = search_third_disk(&strategy);
        states += result.states;
        assert_null(result.broken_promise);
    }
    printf("# %zu states of three disks\n", states);
}

static enum effect forgotten;

static struct decision forget_an_effect(const struct world *world, enum event event)
{
    struct world changed = *world;
    changed.effects[forgotten] = PRESENCE_MOOT;
    return decide(&changed, event);
}

static struct decision trust_own_record(const struct world *world, enum event event)
{
    struct world changed = *world;
    changed.disks[other_side(world->anchor)].copy = world->disks[world->anchor].copy;
    changed.disks[other_side(world->anchor)].is_outdated = event == EVENT_BOOT;
    return decide(&changed, event);
}

static struct decision never_fall_behind_again(const struct world *world, enum event event)
{
    struct world changed = *world;
    changed.has_rebooted = false;
    return decide(&changed, event);
}

static struct decision take_any_boot_for_good(const struct world *world, enum event event)
{
    struct world changed = *world;
    changed.boot_is_good = true;
    return decide(&changed, event);
}

static void a_broken_rule_breaks_a_promise(void **state)
{
    static const struct model_board
        root_only = {{TRIAL_INITRAMFS, .root_only = true, .card_starts_drive = true},
                     FIRMWARE_CARD_FIRST,
                     .shares_boot = true,
                     .runs_units = true},
        drive_first = {{TRIAL_INITRAMFS, .drive_may_win = true}, FIRMWARE_DRIVE_FIRST, .runs_units = true},
        tryboot = {{TRIAL_TRYBOOT, .sets_order = true}, FIRMWARE_BY_ORDER, .runs_units = true};
    static const struct {
        const struct model_board *board;
        unsigned mishaps;
        enum effect forgotten;
        decider *decide;
        const char *promise;
    } cases[] = {
        {&root_only, WITH_ABSENT_DISKS, EFFECT_CARD_FALLBACK, forget_an_effect,
         "a disk that is attached and sound starts"},
        {&root_only, WITH_UPGRADES, EFFECT_CARD_MODULES, forget_an_effect,
         "the kernel that starts has its modules"},
        {&drive_first, 0, EFFECT_HIDDEN_FOR_NOW, forget_an_effect,
         "a command that succeeds has done its job"},
        {&tryboot, 0, EFFECT_ORDER, forget_an_effect, "one command reaches the drive"},
        {&drive_first, WITH_ABSENT_DISKS, 0, trust_own_record,
         "the goal only rises, and a good boot is never forgotten"},
        {&tryboot, 0, 0, never_fall_behind_again, "a board on its older disk says so"},
        {&tryboot, WITH_BAD_BOOTS, 0, take_any_boot_for_good, "a bad boot proves nothing"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        forgotten = cases[i].forgotten;
        const char *broken =
            search_states(cases[i].board, cases[i].mishaps, cases[i].decide, false).broken_promise;
        assert_non_null(broken);
        assert_string_equal(broken, cases[i].promise);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(they_hold_under_a_third_disks_kernel),
                                       cmocka_unit_test(a_broken_rule_breaks_a_promise),
                                       cmocka_unit_test(every_promise_holds_in_every_state)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
