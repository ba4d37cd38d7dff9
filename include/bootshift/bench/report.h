/* Runs side by side, in each format. The first run is the one that speed-ups are measured against. */
#pragma once

#include "bootshift/base/units.h"
#include "bootshift/bench/result.h"

/* Within 80 columns, without the runs' facts and findings, which the caller folds. */
void report_terminal(const struct bench_runs *runs, bool unicode, struct strings *lines);
void report_markdown(const struct bench_runs *runs, struct text *out);
void report_csv(const struct bench_runs *runs, struct text *out);
/* One page that needs no other file, and no script. */
void report_html(const struct bench_runs *runs, struct text *out);

/* Labels that are missing or not unique get a number, and the first fact that tells the runs apart. */
void report_name_runs(struct bench_runs *runs);
/* "drive, link; how it was reached; board, kernel, clock", as far as they are known. Free it. */
char *report_facts(const struct bench_run *run);

/* Every test that some run has a result for, in order. */
void report_test_names(const struct bench_runs *runs, struct strings *names);
/* That test is judged by its mean latency, and not by its speed. */
bool report_is_access_time(const char *test);
/* The length of a result's bar, from 0 to 1. */
double report_share(const struct bench_runs *runs, const struct bench_result *result);
/* "6.7x"; empty for the first run, and where either lacks the test. */
struct phrase report_speedup(const struct bench_runs *runs, const struct bench_run *run, const char *test);
struct phrase report_boot_speedup(const struct bench_runs *runs, const struct bench_run *run);
bool report_has_boot_times(const struct bench_runs *runs);
struct phrase format_figure(double value);         /* three significant digits, or a whole number */
struct phrase format_latency(double microseconds); /* "380 us", "23.4 ms" */
struct phrase format_repeats(const struct bench_result *result); /* "best 44.1, spread 2% of 5"; or empty */
