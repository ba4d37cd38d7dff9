/* Every state that a migration can reach, on each kind of board; and proof that the search can fail. */
#include "bootshift/base/memory.h"
#include "support_search.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define ROOT_ONLY .root_only = true, .card_starts_drive = true

/* Each way that start.c can choose, with each firmware that it chooses it for. */
static const struct model_board boards[] = {
    {"tryboot, then an order", {TRIAL_TRYBOOT, .sets_order = true}, FIRMWARE_BY_ORDER, false},
    {"a one-shot order, then an order", {TRIAL_ONE_SHOT_ORDER, .sets_order = true}, FIRMWARE_BY_ORDER, false},
    {"an order, with the initramfs", {TRIAL_INITRAMFS, .sets_order = true}, FIRMWARE_BY_ORDER, false},
    {"an order that sticks", {TRIAL_INITRAMFS, .sets_order = true}, FIRMWARE_BY_STUCK_ORDER, false},
    {"an order, with no trial", {TRIAL_NONE, .sets_order = true}, FIRMWARE_BY_ORDER, false},
    {"drive first", {TRIAL_INITRAMFS, .drive_may_win = true}, FIRMWARE_DRIVE_FIRST, false},
    {"drive first, with no trial", {TRIAL_NONE, .drive_may_win = true}, FIRMWARE_DRIVE_FIRST, false},
    {"card first", {TRIAL_INITRAMFS, .card_starts_drive = true}, FIRMWARE_CARD_FIRST, false},
    {"card first, with no trial", {TRIAL_NONE, .needs_manual_step = true}, FIRMWARE_CARD_FIRST, false},
    {"unknown, in truth card first",
     {TRIAL_INITRAMFS, .card_starts_drive = true, .drive_may_win = true},
     FIRMWARE_CARD_FIRST,
     false},
    {"unknown, in truth drive first",
     {TRIAL_INITRAMFS, .card_starts_drive = true, .drive_may_win = true},
     FIRMWARE_DRIVE_FIRST,
     false},
    {"root-only", {TRIAL_INITRAMFS, ROOT_ONLY}, FIRMWARE_CARD_FIRST, true},
    {"root-only, with a /boot of its own", {TRIAL_INITRAMFS, ROOT_ONLY}, FIRMWARE_CARD_FIRST, false},
    {"root-only, by tryboot", {TRIAL_TRYBOOT, ROOT_ONLY}, FIRMWARE_CARD_FIRST, true},
    {"root-only, with no trial", {TRIAL_NONE, ROOT_ONLY}, FIRMWARE_CARD_FIRST, true},
    {"root-only, drive first",
     {TRIAL_INITRAMFS, ROOT_ONLY, .drive_may_win = true, .hides_drive = true},
     FIRMWARE_DRIVE_FIRST,
     true},
    {"root-only, by an early switch", {TRIAL_EARLY_SWITCH, ROOT_ONLY}, FIRMWARE_CARD_FIRST, true},
    {"an early switch, then an order", {TRIAL_EARLY_SWITCH, .sets_order = true}, FIRMWARE_BY_ORDER, false},
};

static void every_promise_holds_in_every_state(void **state)
{
    size_t states = 0, failures = 0;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(boards); i++) {
        struct search_result result = search_states(&boards[i], decide, true);
        states += result.states;
        failures += result.broken_promise != NULL;
    }
    printf("# %zu states on %zu boards\n", states, COUNT_OF(boards));
    assert_int_equal(failures, 0);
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

static struct decision act_in_reverse(const struct world *world, enum event event)
{
    struct decision decision = decide(world, event), reversed = decision;
    for (size_t i = 0; i < decision.count; i++)
        if (decision.items[i].action != ACTION_SAVE &&
            decision.items[decision.count - 1 - i].action != ACTION_SAVE)
            reversed.items[i] = decision.items[decision.count - 1 - i];
    return reversed;
}

static struct decision never_fall_behind_again(const struct world *world, enum event event)
{
    struct world changed = *world;
    changed.has_rebooted = false;
    return decide(&changed, event);
}

static void a_broken_rule_breaks_a_promise(void **state)
{
    static const struct {
        size_t board;
        decider *decide;
        enum effect forgotten;
        const char *promise;
    } cases[] = {
        {11, forget_an_effect, EFFECT_CARD_FALLBACK, "a disk that is attached and sound starts"},
        {11, forget_an_effect, EFFECT_CARD_MODULES, "the kernel that starts has its modules"},
        {5, forget_an_effect, EFFECT_PARKED, "one command reaches the card"},
        {0, forget_an_effect, EFFECT_ORDER, "one command reaches the drive"},
        {5, trust_own_record, 0, "the goal only rises, and a good boot is never forgotten"},
        {15, act_in_reverse, 0, "the kernel that starts has its modules"},
        {0, never_fall_behind_again, 0, "the older disk starts only if the newer cannot, or the owner asked"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        forgotten = cases[i].forgotten;
        const char *broken = search_states(&boards[cases[i].board], cases[i].decide, false).broken_promise;
        assert_non_null(broken);
        assert_string_equal(broken, cases[i].promise);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_promise_holds_in_every_state),
                                       cmocka_unit_test(a_broken_rule_breaks_a_promise)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
