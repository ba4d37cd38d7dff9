#include "bootshift/bench/result.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <stdlib.h>

#define FIGURE_LIMIT 1e15

#define TEXT_FIELD(key, member)                                                                              \
    {                                                                                                        \
        key, offsetof(struct bench_run, member), sizeof(((struct bench_run *)0)->member)                     \
    }

static const struct text_field {
    const char *key;
    size_t offset, size;
} text_fields[] = {
    TEXT_FIELD("label", label),   TEXT_FIELD("suite", suite),   TEXT_FIELD("board_id", board_id),
    TEXT_FIELD("board", board),   TEXT_FIELD("kernel", kernel), TEXT_FIELD("governor", governor),
    TEXT_FIELD("model", model),   TEXT_FIELD("link", link),     TEXT_FIELD("link_kind", link_kind),
    TEXT_FIELD("driver", driver), TEXT_FIELD("access", access), TEXT_FIELD("caveat", caveat),
};

void bench_runs_free(struct bench_runs *runs)
{
    FOR_EACH (run, runs) {
        FOR_EACH (test, &run->tests)
            free(test->samples.items);
        free(run->tests.items);
        strings_free(&run->findings);
    }
    free(runs->items);
    *runs = (struct bench_runs){0};
}

const struct bench_result *run_result(const struct bench_run *run, const char *name)
{
    FOR_EACH (test, &run->tests)
        if (streq(test->name, name) && !*test->skipped)
            return test;
    return NULL;
}

static void set_if_known(json_object *parent, const char *key, double value)
{
    if (value > 0)
        json_set_real(parent, key, value);
    else
        json_set_string(parent, key, NULL);
}

static void describe_test(const struct bench_result *test, json_object *entry)
{
    json_set_string(entry, "name", test->name);
    json_set_string(entry, "operation", operation_names[test->operation]);
    json_set_string(entry, "pattern", pattern_names[test->pattern]);
    json_set_string(entry, "cache", cache_names[test->cache]);
    json_set_string(entry, "flush", flush_names[test->flush]);
    json_set_number(entry, "block", test->block);
    json_set_number(entry, "depth", test->depth);
}

static void test_to_json(const struct bench_result *test, json_object *entry)
{
    describe_test(test, entry);
    json_set_real(entry, "bytes_per_second", test->bytes_per_second);
    json_set_real(entry, "iops", test->iops);
    json_object *latency = json_set_object(entry, "latency_us");
    json_set_real(latency, "mean", test->mean_us);
    json_set_real(latency, "p50", test->p50_us);
    json_set_real(latency, "p99", test->p99_us);
    json_set_number(entry, "bytes", test->bytes);
    json_set_real(entry, "seconds", test->seconds);
    json_set_number(entry, "repeats", test->repeats);
    json_set_real(entry, "best_bytes_per_second", test->best);
    json_set_real(entry, "spread", test->spread);
    json_object *samples = test->samples.count ? json_set_array(entry, "samples") : NULL;
    FOR_EACH (sample, &test->samples)
        json_set_number(samples, NULL, (uint64_t)*sample);
}

static void run_to_json(const struct bench_run *run, json_object *entry)
{
    for (size_t i = 0; i < COUNT_OF(text_fields); i++) {
        const char *value = (const char *)run + text_fields[i].offset;
        json_set_string(entry, text_fields[i].key, *value ? value : NULL);
    }
    json_set_number(entry, "time", run->time);
    json_set_number(entry, "cpu_mhz", run->cpu_mhz);
    set_if_known(entry, "link_bytes_per_second", run->link_ceiling);
    set_if_known(entry, "boot_seconds", run->boot_seconds);
    json_set_bool(entry, "under_voltage", run->under_voltage);
    json_set_bool(entry, "throttled", run->throttled);
    json_object *tests = json_set_array(entry, "tests"), *skipped = json_set_array(entry, "skipped");
    FOR_EACH (test, &run->tests) {
        json_object *item = json_set_object(*test->skipped ? skipped : tests, NULL);
        if (*test->skipped) {
            describe_test(test, item);
            json_set_string(item, "reason", test->skipped);
        } else {
            test_to_json(test, item);
        }
    }
    json_set_strings(entry, "findings", &run->findings);
}

void runs_to_json(const struct bench_runs *runs, json_object *parent)
{
    json_object *list = json_set_array(parent, "runs");
    FOR_EACH (run, runs)
        run_to_json(run, json_set_object(list, NULL));
}

json_object *runs_document(const struct bench_runs *runs)
{
    json_object *document = stored_new(RUNS_FORMAT, RUNS_VERSION);
    runs_to_json(runs, document);
    return document;
}

int runs_save(const char *path, const struct bench_runs *runs)
{
    AUTO(json_release) json_object *document = runs_document(runs);
    return stored_save(path, document, 0644);
}

/* -1 unless it is a number that a measurement could give. */
static double figure_of(json_object *value)
{
    bool is_number =
        json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
    double figure = is_number ? json_object_get_double(value) : -1;
    return figure >= 0 && figure < FIGURE_LIMIT ? figure : -1;
}

static double optional_figure(json_object *parent, const char *key)
{
    double figure = parent ? figure_of(json_object_object_get(parent, key)) : 0;
    return figure > 0 ? figure : 0;
}

static int optional_choice(json_object *parent, const char *key, const char *const *names)
{
    int index = name_index(names, json_get_string(parent, key));
    return index > 0 ? index : 0;
}

static int test_from_json(json_object *entry, bool skipped, struct bench_result *test)
{
    if (!json_get_string(entry, "name"))
        return refuse("a test has no name");
    COPY_STRING(test->name, json_get_string(entry, "name"));
    test->operation = (enum operation)optional_choice(entry, "operation", operation_names);
    test->pattern = (enum pattern)optional_choice(entry, "pattern", pattern_names);
    test->cache = (enum cache_use)optional_choice(entry, "cache", cache_names);
    test->flush = (enum flush)optional_choice(entry, "flush", flush_names);
    test->block = json_get_number(entry, "block");
    test->depth = (unsigned)json_get_number(entry, "depth");
    if (skipped) {
        const char *reason = json_get_string(entry, "reason");
        COPY_STRING(test->skipped, reason && *reason ? reason : "not run");
        return 0;
    }
    json_object *latency = json_get(entry, "latency_us", json_type_object);
    json_object *samples = json_get(entry, "samples", json_type_array);
    test->bytes_per_second = optional_figure(entry, "bytes_per_second");
    test->iops = optional_figure(entry, "iops");
    test->mean_us = optional_figure(latency, "mean");
    test->p50_us = optional_figure(latency, "p50");
    test->p99_us = optional_figure(latency, "p99");
    test->bytes = json_get_number(entry, "bytes");
    test->seconds = optional_figure(entry, "seconds");
    test->repeats = (unsigned)json_get_number(entry, "repeats");
    test->best = optional_figure(entry, "best_bytes_per_second");
    test->spread = optional_figure(entry, "spread");
    if (test->bytes_per_second < 1)
        return refuse("test '%s' has no speed", test->name);
    if (json_length(samples) > SAMPLE_LIMIT)
        return refuse("test '%s' has more than %d samples", test->name, SAMPLE_LIMIT);
    for (size_t i = 0; i < json_length(samples); i++)
        if ((*LIST_APPEND(&test->samples) = figure_of(json_object_array_get_idx(samples, i))) < 0)
            return refuse("test '%s' has a sample that is no speed", test->name);
    return 0;
}

static int run_from_json(json_object *entry, struct bench_run *run)
{
    json_object *tests = json_get(entry, "tests", json_type_array);
    json_object *skipped = json_get(entry, "skipped", json_type_array);
    if (!tests || json_length(tests) + json_length(skipped) > (size_t)2 * SUITE_TEST_LIMIT)
        return refuse("a run needs a list of tests, of %d at most", 2 * SUITE_TEST_LIMIT);
    for (size_t i = 0; i < COUNT_OF(text_fields); i++)
        copy_string((char *)run + text_fields[i].offset, text_fields[i].size,
                    json_get_string(entry, text_fields[i].key));
    run->time = json_get_number(entry, "time");
    run->cpu_mhz = (unsigned)json_get_number(entry, "cpu_mhz");
    run->link_ceiling = optional_figure(entry, "link_bytes_per_second");
    run->boot_seconds = optional_figure(entry, "boot_seconds");
    run->under_voltage = json_get_bool(entry, "under_voltage");
    run->throttled = json_get_bool(entry, "throttled");
    for (size_t i = 0; i < json_length(tests); i++)
        TRY(test_from_json(json_object_array_get_idx(tests, i), false, LIST_APPEND(&run->tests)));
    for (size_t i = 0; i < json_length(skipped); i++)
        TRY(test_from_json(json_object_array_get_idx(skipped, i), true, LIST_APPEND(&run->tests)));
    return 0;
}

int runs_load(const char *path, struct bench_runs *runs)
{
    AUTO(json_release) json_object *document = NULL;
    if (!TRY(stored_load(path, RUNS_FORMAT, RUNS_VERSION, &document)))
        return 0;
    json_object *list = json_get(document, "runs", json_type_array);
    if (!json_length(list))
        return refuse("%s holds no runs", path);
    if (runs->count + json_length(list) > RUN_LIMIT)
        return refuse("more than %d runs cannot be compared at once", RUN_LIMIT);
    for (size_t i = 0; i < json_length(list); i++)
        TRY(with_context(run_from_json(json_object_array_get_idx(list, i), LIST_APPEND(runs)), "%s", path));
    return 1;
}
