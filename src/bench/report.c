/* What the formats share. */
#include "bootshift/bench/report.h"

#include <math.h>

static struct phrase phrase_of(const char *format, ...) PRINTF(1);
static struct phrase phrase_of(const char *format, ...)
{
    AUTO(text_free) struct text text = {0};
    struct phrase phrase;
    TEXT_ADD_ARGUMENTS(&text, format);
    COPY_STRING(phrase.text, text.data);
    return phrase;
}

struct phrase format_figure(double value)
{
    return phrase_of("%.*f", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value);
}

struct phrase format_latency(double microseconds)
{
    if (microseconds < 999.5)
        return phrase_of("%.*f us", microseconds < 9.95, microseconds);
    return microseconds < 999500 ? phrase_of("%s ms", format_figure(microseconds / 1e3).text)
                                 : phrase_of("%s s", format_figure(microseconds / 1e6).text);
}

struct phrase format_repeats(const struct bench_result *result)
{
    if (result->repeats < 2)
        return (struct phrase){""};
    return phrase_of("best of %u: %s, spread %.0f%%", result->repeats, format_figure(result->best / 1e6).text,
                     result->spread * 100);
}

void report_name_runs(struct bench_runs *runs)
{
    AUTO(strings_free) struct strings labels = {0};
    FOR_EACH (run, runs)
        strings_add(&labels, run->label);
    for (size_t i = 0; i < labels.count; i++) {
        size_t uses = 0;
        FOR_EACH (label, &labels)
            uses += streq(*label, labels.items[i]);
        AUTO_FREE char *numbered = xformat("%zu %s", i + 1, labels.items[i]);
        if (uses > 1 || !*labels.items[i])
            COPY_STRING(runs->items[i].label, trim(numbered));
    }
}

static void add_fact(struct text *facts, const char *separator, const char *fact)
{
    if (*fact)
        text_format(facts, "%s%s", facts->size ? separator : "", fact);
}

char *report_facts(const struct bench_run *run)
{
    struct text facts = {0};
    text_add_string(&facts, "");
    add_fact(&facts, "", run->model);
    add_fact(&facts, ", ", run->link);
    add_fact(&facts, "; ", run->access);
    add_fact(&facts, "; ", run->board);
    if (*run->kernel)
        text_format(&facts, "%sLinux %s", facts.size ? "; " : "", run->kernel);
    if (run->cpu_mhz)
        add_fact(&facts, ", ", phrase_of("%u MHz", run->cpu_mhz).text);
    add_fact(&facts, " ", run->governor);
    return facts.data;
}

void report_test_names(const struct bench_runs *runs, struct strings *names)
{
    FOR_EACH (run, runs)
        FOR_EACH (test, &run->tests)
            if (!*test->skipped && !strings_contain(names, test->name))
                strings_add(names, test->name);
}

double report_fastest(const struct bench_runs *runs, const char *test)
{
    double fastest = 1;
    FOR_EACH (run, runs)
        if (run_result(run, test))
            fastest = fmax(fastest, run_result(run, test)->bytes_per_second);
    return fastest;
}

static struct phrase format_ratio(double better, double worse)
{
    if (better <= 0 || worse <= 0)
        return (struct phrase){""};
    double ratio = better / worse;
    return phrase_of("%.*fx", ratio >= 99.95 ? 0 : ratio >= 2 ? 1 : 2, ratio);
}

struct phrase report_speedup(const struct bench_runs *runs, const struct bench_run *run, const char *test)
{
    const struct bench_result *first = run_result(runs->items, test), *result = run_result(run, test);
    if (!first || !result || first == result)
        return (struct phrase){""};
    return format_ratio(result->bytes_per_second, first->bytes_per_second);
}

struct phrase report_boot_speedup(const struct bench_runs *runs, const struct bench_run *run)
{
    return format_ratio(run == runs->items ? 0 : runs->items->boot_seconds, run->boot_seconds);
}

bool report_has_boot_times(const struct bench_runs *runs)
{
    FOR_EACH (run, runs)
        if (run->boot_seconds > 0)
            return true;
    return false;
}
