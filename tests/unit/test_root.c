/* The ordered rules that choose the root. */
#include "bootshift/base/error.h"
#include "system/resolve/root.h"

#include <setjmp.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define SYSTEM(number, name)                                                                                 \
    {                                                                                                        \
        .partition = (number), .top = (name), .has_fstab = true, .has_usr = true                             \
    }

static void assert_root(const struct root_evidence *evidence, unsigned partition, const char *subvolume)
{
    struct root_choice choice;
    assert_int_equal(root_resolve(evidence, &choice), 0);
    assert_int_equal(choice.partition, partition);
    assert_string_equal(choice.subvolume, subvolume);
}

static void assert_refused(const struct root_evidence *evidence, const char *words)
{
    struct root_choice choice;
    assert_int_equal(root_resolve(evidence, &choice), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, words));
}

static void each_rule_outranks_the_next(void **state)
{
    (void)state;
    struct candidate found[] = {{.partition = 1, .top = "", .has_fstab = true}, SYSTEM(2, ""), SYSTEM(3, "")};
    struct root_evidence evidence = {
        .hints.root = 7, .running = 6, .named = {{5, 4}, 2}, .candidates = {found, 3}};
    assert_root(&evidence, 7, "");
    evidence.hints.root = 0;
    assert_root(&evidence, 6, "");
    evidence.running = 0;
    assert_refused(&evidence, "5, 4");
    evidence.named.count = 1;
    assert_root(&evidence, 5, "");
    evidence.named.count = 0;
    assert_refused(&evidence, "2, 3");
    assert_non_null(strstr(error_last()->remedy, "--root N"));
    for (evidence.candidates.count = 3; evidence.candidates.count--;)
        assert_root(&evidence, (unsigned)evidence.candidates.count, "");
}

static void the_subvolume_is_the_one_that_would_be_mounted(void **state)
{
    (void)state;
    struct candidate found[] = {SYSTEM(2, "/a"),
                                SYSTEM(2, "/b"),
                                SYSTEM(2, "/@"),
                                {.partition = 2, .top = "/gone", .is_mounted = true}};
    struct root_evidence evidence = {.hints.subvolume = "/recorded", .candidates = {found, 4}};
    assert_root(&evidence, 2, "/recorded");
    evidence.hints.subvolume = NULL;
    assert_root(&evidence, 2, "/gone");
    evidence.candidates.count = 3;
    assert_root(&evidence, 2, "/@");
    evidence.candidates.count = 2;
    assert_refused(&evidence, "/a, /b");
    found[1].is_hinted = true;
    assert_root(&evidence, 2, "/b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_outranks_the_next),
        cmocka_unit_test(the_subvolume_is_the_one_that_would_be_mounted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
