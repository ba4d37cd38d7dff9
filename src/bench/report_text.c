/* The terminal's table, Markdown and CSV. */
#include "bootshift/bench/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define LABEL_COLUMNS 12
#define BAR_COLUMNS 14
#define FIGURES " %6s %7s %7s %7s %7s %8s"

static void add_one_line(struct text *out, const char *string)
{
    AUTO_FREE char *flat = xstrdup(string);
    for (char *at = flat; (at = strchr(at, '\n'));)
        *at = ' ';
    text_add_printable(out, flat);
}

/* Cut or padded to that many columns. */
static void add_fitted(struct text *out, const char *string, int columns)
{
    AUTO(text_free) struct text safe = {0};
    add_one_line(&safe, string);
    for (const char *at = text_string(&safe); *at;) {
        size_t length = utf8_length(at);
        wchar_t wide;
        int width = mbtowc(&wide, at, length) > 0 && wcwidth(wide) >= 0 ? wcwidth(wide) : 1;
        if (width > columns)
            break;
        text_add(out, at, length);
        columns -= width;
        at += length;
    }
    text_format(out, "%*s", columns, "");
}

static void start_row(struct text *row, const char *label, double share, bool unicode)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    long left = lround(fmax(share * BAR_COLUMNS * 8, unicode ? 1 : 4));
    text_add_string(row, "  ");
    add_fitted(row, label, LABEL_COLUMNS);
    text_add_string(row, " ");
    for (int column = 0; column < BAR_COLUMNS; column++, left -= 8)
        text_add_string(row, unicode ? eighths[left >= 8 ? 8 : left > 0 ? left : 0] : left >= 4 ? "#" : " ");
}

static void end_row(struct text *row, struct strings *lines)
{
    while (row->size && row->data[row->size - 1] == ' ')
        row->data[--row->size] = '\0';
    strings_add(lines, row->data);
    text_free(row);
}

static void terminal_boot_times(const struct bench_runs *runs, bool unicode, struct strings *lines)
{
    struct text row = {0};
    double slowest = 0;
    FOR_EACH (run, runs)
        slowest = fmax(slowest, run->boot_seconds);
    strings_add(lines, "boot time, in seconds");
    FOR_EACH (run, runs) {
        if (run->boot_seconds <= 0)
            continue;
        start_row(&row, run->label, run->boot_seconds / slowest, unicode);
        text_format(&row, FIGURES, format_figure(run->boot_seconds).text, "", "", "", "",
                    report_boot_speedup(runs, run).text);
        end_row(&row, lines);
    }
}

void report_terminal(const struct bench_runs *runs, bool unicode, struct strings *lines)
{
    AUTO(strings_free) struct strings names = {0};
    struct text row = {0};
    report_test_names(runs, &names);
    text_format(&row, "%*s" FIGURES, 3 + LABEL_COLUMNS + BAR_COLUMNS, "", "MB/s", "IOPS", "MEAN", "P50",
                "P99", runs->count > 1 ? "SPEED-UP" : "");
    end_row(&row, lines);
    FOR_EACH (name, &names) {
        bool is_time = report_is_access_time(*name);
        add_fitted(&row, is_time ? "access-time (shorter is better)" : *name, TEST_NAME_SIZE);
        end_row(&row, lines);
        FOR_EACH (run, runs) {
            const struct bench_result *result = run_result(run, *name);
            if (!result)
                continue;
            start_row(&row, run->label, report_share(runs, result), unicode);
            text_format(&row, FIGURES, is_time ? "" : format_figure(result->bytes_per_second / 1e6).text,
                        is_time ? "" : format_figure(result->iops).text, format_latency(result->mean_us).text,
                        format_latency(result->p50_us).text, format_latency(result->p99_us).text,
                        report_speedup(runs, run, *name).text);
            end_row(&row, lines);
            if (result->repeats > 1 && !is_time)
                strings_format(lines, "%*smedian; %s", 3 + LABEL_COLUMNS, "", format_repeats(result).text);
        }
    }
    if (report_has_boot_times(runs))
        terminal_boot_times(runs, unicode, lines);
}

/* Also breaks up what a forum would turn into a link or a mention. */
static void add_markdown(struct text *out, const char *string)
{
    AUTO(text_free) struct text safe = {0};
    add_one_line(&safe, string);
    for (const char *at = text_string(&safe); *at; at++) {
        if (strchr("\\`*_[]<>|&~#$@", *at) || starts_with(at, "://"))
            text_add_string(out, "\\");
        text_add(out, at, 1);
    }
}

static void start_markdown_row(struct text *out, const char *test, const struct bench_run *run)
{
    text_add_string(out, "| ");
    add_markdown(out, test);
    text_add_string(out, " | ");
    add_markdown(out, run->label);
}

void report_markdown(const struct bench_runs *runs, struct text *out)
{
    AUTO(strings_free) struct strings names = {0};
    report_test_names(runs, &names);
    text_add_string(out, "| test | run | MB/s | IOPS | mean | p50 | p99 | speed-up |\n"
                         "|---|---|--:|--:|--:|--:|--:|--:|\n");
    FOR_EACH (name, &names)
        FOR_EACH (run, runs) {
            const struct bench_result *result = run_result(run, *name);
            if (!result)
                continue;
            start_markdown_row(out, *name, run);
            bool is_time = report_is_access_time(*name);
            text_format(out, " | %s", is_time ? "" : format_figure(result->bytes_per_second / 1e6).text);
            if (result->repeats > 1 && !is_time)
                text_format(out, " (%s)", format_repeats(result).text);
            text_format(out, " | %s | %s | %s | %s | %s |\n", format_figure(result->iops).text,
                        format_latency(result->mean_us).text, format_latency(result->p50_us).text,
                        format_latency(result->p99_us).text, report_speedup(runs, run, *name).text);
        }
    FOR_EACH (run, runs)
        if (run->boot_seconds > 0) {
            start_markdown_row(out, "boot time", run);
            text_format(out, " | | | %.1f s | | | %s |\n", run->boot_seconds,
                        report_boot_speedup(runs, run).text);
        }
    text_add_string(out, "\n");
    FOR_EACH (run, runs) {
        AUTO_FREE char *facts = report_facts(run);
        text_add_string(out, "- **");
        add_markdown(out, run->label);
        text_add_string(out, "**: ");
        add_markdown(out, facts);
        FOR_EACH (finding, &run->findings) {
            text_add_string(out, "\n  - ");
            add_markdown(out, *finding);
        }
        text_add_string(out, "\n");
    }
}

/* A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe. */
static void add_csv(struct text *out, const char *string)
{
    AUTO(text_free) struct text safe = {0};
    add_one_line(&safe, string);
    const char *at = text_string(&safe), *first = at + strspn(at, " \t");
    text_add_string(out, *first && strchr("=+-@", *first) ? "\"'" : "\"");
    for (; *at; at++)
        text_add(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    text_add_string(out, "\",");
}

void report_csv(const struct bench_runs *runs, struct text *out)
{
    text_add_string(out, "run,board,model,link,caveat,test,block,depth,bytes_per_second,iops,latency_mean_us,"
                         "latency_p50_us,latency_p99_us,repeats,best_bytes_per_second,spread\n");
    FOR_EACH (run, runs)
        FOR_EACH (test, &run->tests) {
            const char *cells[] = {run->label, run->board, run->model, run->link, run->caveat, test->name};
            if (*test->skipped)
                continue;
            for (size_t i = 0; i < COUNT_OF(cells); i++)
                add_csv(out, cells[i]);
            text_format(out, "%" PRIu64 ",%u,%.0f,%.1f,%.1f,%.1f,%.1f,%u,%.0f,%.3f\n", test->block,
                        test->depth, test->bytes_per_second, test->iops, test->mean_us, test->p50_us,
                        test->p99_us, test->repeats, test->best, test->spread);
        }
}
