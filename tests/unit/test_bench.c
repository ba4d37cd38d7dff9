/* Suites, and the statistics behind a result. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/bench/measure.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

static struct suite suite;

static void the_built_in_suites_are_the_published_recipes(void **state)
{
    static const char *const crystal[] = {"seq-read",          "seq-write",         "rand-read-512k",
                                          "rand-write-512k",   "rand-read-4k",      "rand-write-4k",
                                          "rand-read-4k-qd32", "rand-write-4k-qd32"};
    static const uint64_t blocks[] = {MIB, 512 * KIB, 4 * KIB, 4 * KIB};
    (void)state;
    assert_int_equal(suite_load("crystal", &suite), 0);
    assert_int_equal(suite.count, COUNT_OF(crystal));
    for (size_t i = 0; i < COUNT_OF(crystal); i++) {
        assert_string_equal(suite.tests[i].name, crystal[i]);
        assert_int_equal(suite.tests[i].block, blocks[i / 2]);
        assert_int_equal(suite.tests[i].depth, i < 6 ? 1 : 32);
        assert_int_equal(suite.tests[i].operation, i % 2 ? OPERATION_WRITE : OPERATION_READ);
        assert_int_equal(suite.tests[i].pattern, i < 2 ? PATTERN_SEQUENTIAL : PATTERN_RANDOM);
    }
    assert_int_equal(suite_load("quick", &suite), 0);
    assert_true(2 * suite_seconds(&suite) < 30);
}

static void bad_suites_are_refused_with_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"[suite]\n", "no tests"},
        {"[a]\n[a]\n", "two tests"},
        {"[a]\nblocks = 4K\n", "line 2: blocks"},
        {"[a]\nblock = 0\n", "not a size"},
        {"[a]\nseconds = inf\n", "not a time"},
        {"[a]\ndepth = 64\n", "at most"},
        {"[a]\ndepth = 2\ncache = buffered\n", "needs direct"},
        {"[a]\nnew_file = yes\n", "for writes"},
        {"[a]\npattern = spread\n", "needs a count"},
        {"[a]\noperation = write\nunflushed = b\n", "flush = end"},
        {"[a]\noperation = erase\n", "read, write, create"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(suite_parse("x", cases[i][0], &suite), ERROR_REFUSED);
        assert_non_null(strstr(error_last()->cause, cases[i][1]));
    }
}

static void quantiles_are_within_one_percent(void **state)
{
    static struct histogram histogram;
    (void)state;
    for (int microseconds = 1; microseconds <= 10000; microseconds++)
        histogram_add(&histogram, microseconds / 1e6);
    assert_true(fabs(histogram_quantile(&histogram, 0.5) / 5000e-6 - 1) < 0.01);
    assert_true(fabs(histogram_quantile(&histogram, 0.99) / 9900e-6 - 1) < 0.01);
    histogram_add(&histogram, 0);
    histogram_add(&histogram, 1e9);
    assert_int_equal(histogram.total, 10002);
}

static void a_shuffle_visits_every_place_once_and_not_in_order(void **state)
{
    (void)state;
    for (uint64_t count = 1; count < 3000; count += 1 + count / 8) {
        AUTO_FREE bool *seen = xalloc((size_t)count);
        struct shuffle shuffle;
        uint64_t neighbours = 0, last = count;
        shuffle_start(&shuffle, count, count * 7919);
        for (uint64_t i = 0; i < count; i++) {
            uint64_t place = shuffle_next(&shuffle);
            assert_true(place < count && !seen[place]);
            seen[place] = true;
            neighbours += place == last + 1;
            last = place;
        }
        assert_true(count < 200 || neighbours < count / 20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_suites_are_the_published_recipes),
        cmocka_unit_test(bad_suites_are_refused_with_the_cause),
        cmocka_unit_test(quantiles_are_within_one_percent),
        cmocka_unit_test(a_shuffle_visits_every_place_once_and_not_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
