/* What the formats share. */
#include "bootshift/bench/report.h"

#include <math.h>
#include <time.h>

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

static struct phrase format_time(uint64_t seconds, size_t start, int length)
{
    char whole[40] = {0};
    struct tm local;
    time_t time = (time_t)seconds;
    if (seconds && localtime_r(&time, &local))
        strftime(whole, sizeof(whole), "%Y-%m-%d %H:%M:%S", &local);
    return phrase_of("%.*s", length, whole + start);
}

#define TRAIT_COUNT 6

static struct phrase trait_of(const struct bench_run *run, int which)
{
    const char *const words[] = {run->link_kind, run->suite, run->board_id};
    return which < 3    ? phrase_of("%s", words[which])
           : which == 3 ? format_time(run->time, 0, 10)
           : which == 4 ? format_time(run->time, 11, 5)
                        : format_time(run->time, 11, 8);
}

/* Empty if no one fact differs from that of each run with the same label. */
static struct phrase distinction(const struct bench_runs *runs, const struct strings *labels, size_t index)
{
    for (int which = 0; which < TRAIT_COUNT; which++) {
        struct phrase trait = trait_of(&runs->items[index], which);
        size_t alike = 0;
        for (size_t i = 0; i < runs->count; i++)
            alike += streq(labels->items[i], labels->items[index]) &&
                     streq(trait_of(&runs->items[i], which).text, trait.text);
        if (alike == 1 && *trait.text)
            return trait;
    }
    return (struct phrase){""};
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
        /* The fact goes first: the terminal's table cuts a label short. */
        struct phrase fact = distinction(runs, &labels, i);
        AUTO_FREE char *named =
            xformat("%zu %s%s%s", i + 1, fact.text, *fact.text ? " " : "", labels.items[i]);
        if (uses > 1 || !*labels.items[i])
            COPY_STRING(runs->items[i].label, trim(named));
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

bool report_is_access_time(const char *test)
{
    return streq(test, "access-time");
}

static double headline(const struct bench_result *result)
{
    return report_is_access_time(result->name) ? result->mean_us : result->bytes_per_second;
}

double report_share(const struct bench_runs *runs, const struct bench_result *result)
{
    double largest = 1;
    FOR_EACH (run, runs)
        if (run_result(run, result->name))
            largest = fmax(largest, headline(run_result(run, result->name)));
    return headline(result) / largest;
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
    return report_is_access_time(test) ? format_ratio(first->mean_us, result->mean_us)
                                       : format_ratio(result->bytes_per_second, first->bytes_per_second);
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
