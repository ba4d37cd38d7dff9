#include "bootshift/base/error.h"
#include "bootshift/base/extents.h"
#include "bootshift/base/json.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/tracker.h"
#include "support_random.h"

#include <setjmp.h>
#include <string.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define SPAN 512

static void fill_randomly(uint64_t *seed, struct extents *set, bool *model)
{
    memset(model, 0, SPAN);
    for (uint64_t count = random_below(seed, 40); count > 0; count--) {
        uint64_t start = random_below(seed, SPAN - 20), size = random_below(seed, 20);
        extents_add(set, start, size);
        memset(model + start, 1, (size_t)size);
    }
}

static void assert_matches(struct extents *set, const bool *model)
{
    uint64_t size = 0;
    for (uint64_t at = 0; at < SPAN; at++) {
        assert_int_equal(extents_touch(set, at, 1), model[at]);
        size += model[at];
    }
    assert_int_equal(extents_size(set), size);
    for (size_t i = 1; i < set->count; i++)
        assert_true(set->items[i - 1].end < set->items[i].start);
}

static void extents_agree_with_a_bitmap(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        AUTO(extents_free) struct extents set = {0};
        AUTO(extents_free) struct extents other = {0};
        bool model[SPAN], other_model[SPAN];
        fill_randomly(&seed, &set, model);
        fill_randomly(&seed, &other, other_model);
        (round % 2 ? extents_unite : extents_subtract)(&set, &other);
        extents_clip(&set, 7, 400);
        for (size_t at = 0; at < SPAN; at++)
            model[at] = at >= 7 && at < 407 &&
                        (round % 2 ? model[at] || other_model[at] : model[at] && !other_model[at]);
        assert_matches(&set, model);
    }
}

static void extents_bridge_small_gaps_and_stay_small(void **state)
{
    (void)state;
    AUTO(extents_free) struct extents set = {0};
    for (uint64_t write = 0; write < 100000; write++)
        extents_add(&set, 5 * TIB + (const uint64_t[]){30, 0, 18}[write % 3], 10);
    assert_true(set.count < 5000);
    extents_bridge(&set, 2);
    assert_int_equal(set.count, 2);
    assert_int_equal(set.items[1].start, 5 * TIB + 18);
    assert_int_equal(set.items[1].end, 5 * TIB + 40);
}

static void sizes_are_parsed_and_shown(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {
        {"512", 512}, {"30G", 30 * GIB}, {"1.5gib", 1536 * MIB}, {"64 GB", 64000000000}, {"4T", 4 * TIB}};
    static const char *const bad[] = {
        "", "G", "-1G", "1,5G", "1.5", "12X", "1GG", "99999999999P", "99999999999999999999"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(parse_size(good[i].text, &bytes));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_size(bad[i], &bytes));
    assert_string_equal(format_size(MIB - 1).text, "1.0 MiB");
    assert_string_equal(format_size(4000787030016).text, "3.6 TiB");
    assert_string_equal(format_duration(125).text, "2 min 05 s");
    assert_string_equal(format_speed(43.9e6).text, "43.9 MB/s");
}

static void users_text_stays_text(void **state)
{
    (void)state;
    AUTO(text_free) struct text shown = {0};
    text_add_printable(&shown, "gr\xc3\xbcn\x1b[2J\xc2\x9b\xff\xc0\xaf\xe2\x82");
    assert_string_equal(shown.data, "gr\xc3\xbcn\\x1b[2J\\xc2\\x9b\\xff\\xc0\\xaf\\xe2\\x82");
    AUTO(json_release) json_object *document = json_object_new_object();
    json_set_string(document, "label", "a\"\xff");
    assert_string_equal(json_get_string(document, "label"), "a\"\\xff");
    AUTO(text_free) struct text printed = {0};
    json_set_string(document, "label", "\n\x7f\xc2\x9b\xe2\x80\xa8");
    json_print(document, &printed);
    assert_string_equal(printed.data, "{\n  \"label\": \"\\n\\u007f\\u009b\\u2028\"\n}\n");
}

static int parse_stored(const char *json)
{
    AUTO(text_free) struct text text = {0};
    AUTO(json_release) json_object *document = NULL;
    text_add_string(&text, json);
    return stored_parse(&text, "sample", 1, &document);
}

static void stored_documents_are_checked(void **state)
{
    (void)state;
    char deep[200] = {0};
    memset(deep, '[', sizeof(deep) - 1);
    assert_int_equal(parse_stored("\xef\xbb\xbf{\"format\": \"sample\",\r\n\"version\": 1}"), 0);
    assert_int_equal(parse_stored("{\"format\": \"other\", \"version\": 1}"), ERROR_REFUSED);
    assert_int_equal(parse_stored("{\"format\": \"sample\", \"version\": 2}"), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, "newer"));
    assert_int_equal(parse_stored(deep), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, "too deep"));

    AUTO(text_free) struct text many = {0};
    AUTO(text_free) struct text quoted = {0};
    text_add_string(&many, "{\"format\": \"sample\", \"version\": 1, \"runs\": [");
    text_add_string(&quoted, "{\"format\": \"sample\", \"version\": 1, \"label\": \"\\\"");
    for (int i = 0; i < 40000; i++) {
        text_add_string(&many, "{},");
        text_add_string(&quoted, "{},");
    }
    text_add_string(&many, "{}]}");
    text_add_string(&quoted, "\"}");
    assert_int_equal(parse_stored(many.data), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, "too large"));
    assert_int_equal(parse_stored(quoted.data), 0);
}

static void programs_get_their_words_and_report_failure(void **state)
{
    (void)state;
    AUTO(text_free) struct text output = {0};
    assert_int_equal(run(&(struct run){.argv = ARGV("printf", "%s|", "a b", "$HOME;*"), .output = &output}),
                     0);
    assert_string_equal(output.data, "a b|$HOME;*|");
    assert_int_equal(RUN("ls", "/no/such/file"), ERROR_FAILED);
    assert_non_null(strstr(error_last()->cause, "No such file"));
    assert_int_equal(run(&(struct run){.argv = ARGV("false"), .highest_success = 1}), 1);
    assert_int_equal(run(&(struct run){.argv = ARGV("sleep", "30"), .timeout_seconds = 0.05}), ERROR_FAILED);
    assert_int_equal(program_require("no-such-program", "some-package"), ERROR_NO_PROGRAM);
}

static void trace_lines_of_old_and_new_kernels(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        struct traced_request request;
    } cases[] = {
        {" mmcqd/0-88 [001] ...1 9.1: block_rq_complete: 179,0 WS () 2048 + 8 [0]", {false, true, 2048, 8}},
        {" <idle>-0 [000] ..s1. 9.1: block_rq_complete: 8,0 WFSM () 7814037160 + 16 be,0,4 [-5]",
         {false, true, 7814037160, 16}},
        {" kworker-7 [000] 9.1: block_rq_complete: 7,3 DS () 64 + 4096 [0]", {false, false, 64, 4096}},
        {" kworker-7 [000] 9.1: block_rq_complete: 7,3 N () 64 + 8 [0]", {false, false, 64, 8}},
        {" R) 1 + 1-7 [000] 9.1: block_rq_complete: 7,3 RA () 8 + 256 [0]", {true, false, 8, 256}},
    };
    struct traced_request request;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(trace_parse_line(cases[i].line, &request));
        assert_int_equal(request.is_read, cases[i].request.is_read);
        assert_int_equal(request.has_data, cases[i].request.has_data);
        assert_int_equal(request.sector, cases[i].request.sector);
        assert_int_equal(request.sectors, cases[i].request.sectors);
    }
    assert_false(trace_parse_line("CPU:1 [LOST 40 EVENTS]", &request));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extents_agree_with_a_bitmap),
        cmocka_unit_test(extents_bridge_small_gaps_and_stay_small),
        cmocka_unit_test(sizes_are_parsed_and_shown),
        cmocka_unit_test(users_text_stays_text),
        cmocka_unit_test(stored_documents_are_checked),
        cmocka_unit_test(programs_get_their_words_and_report_failure),
        cmocka_unit_test(trace_lines_of_old_and_new_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
