/* The page's text is HTML and only its marks are SVG, so that it reflows on a phone at full type size. */
#include "bootshift/bench/report.h"

#include <math.h>
#include <string.h>

#define COLOURS 6

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<title>Storage benchmark</title>\n<style>\n"
    ":root { color-scheme: light dark; --page: #f7f7f5; --card: #fff; --ink: #1c1c1a; --soft: #5d5d58;\n"
    "  --rule: #deded9; }\n"
    ".c0 { color: #c8651b; } .c1 { color: #2468c8; } .c2 { color: #17876a; }\n"
    ".c3 { color: #9450b8; } .c4 { color: #c43d68; } .c5 { color: #77771c; }\n"
    "@media (prefers-color-scheme: dark) {\n"
    "  :root { --page: #151618; --card: #1f2124; --ink: #ececea; --soft: #a5a7aa; --rule: #383b40; }\n"
    "  .c0 { color: #eb9350; } .c1 { color: #64a0f0; } .c2 { color: #45bf9d; }\n"
    "  .c3 { color: #c08ae0; } .c4 { color: #ee7a9f; } .c5 { color: #bcbc55; }\n}\n"
    "body { margin: 0 auto; padding: 1rem; max-width: 68rem; background: var(--page); color: var(--ink);\n"
    "  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; font-variant-numeric: tabular-nums; "
    "}\n"
    "h1 { font-size: 1.6rem; } h2 { font-size: 1.15rem; margin: 2rem 0 .6rem; }\n"
    "h3 { font-size: 1rem; margin: 0 0 .4rem; } p, ul { margin: .3rem 0; } ul { padding-left: 1.1rem; }\n"
    ".grid { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fit, minmax(min(100%, 24rem), "
    "1fr)); }\n"
    "section { background: var(--card); border: 1px solid var(--rule); border-radius: 8px; padding: .9rem; "
    "}\n"
    ".soft { color: var(--soft); font-weight: normal; font-size: .87rem; }\n"
    ".ends { display: flex; justify-content: space-between; gap: 1rem; margin-top: .45rem; }\n"
    ".ends > :last-child { white-space: nowrap; }\n"
    "svg { display: block; width: 100%; fill: currentColor; } .bar { height: 12px; }\n"
    ".plot { height: 12rem; overflow: visible; } .plot * { fill: none; vector-effect: non-scaling-stroke; }\n"
    "polyline { stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }\n"
    ".plot path { stroke: var(--rule); }\n"
    ".scroll { overflow-x: auto; } table { border-collapse: collapse; width: 100%; white-space: nowrap; }\n"
    "th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid var(--rule); }\n"
    "tr > :nth-child(-n+2) { text-align: left; }\n"
    "</style>\n</head>\n<body>\n<h1>Storage benchmark</h1>\n";

static void add_html(struct text *out, const char *before, const char *string, const char *after)
{
    AUTO(text_free) struct text safe = {0};
    text_add_printable(&safe, string);
    text_add_string(out, before);
    for (const char *at = text_string(&safe); *at; at++)
        if (strchr("<>&\"'", *at))
            text_format(out, "&#%d;", *at);
        else
            text_add(out, at, 1);
    text_add_string(out, after);
}

static size_t colour_of(const struct bench_runs *runs, const struct bench_run *run)
{
    return (size_t)(run - runs->items) % COLOURS;
}

static void add_key(struct text *out, const struct bench_runs *runs, const struct bench_run *run)
{
    text_format(out, "<span class=\"c%zu\">&#9632;</span>&nbsp;", colour_of(runs, run));
    add_html(out, "", run->label, " ");
}

static void add_bar(struct text *out, const struct bench_runs *runs, const struct bench_run *run,
                    const char *figure, const char *speedup, double share)
{
    add_html(out, "<div class=\"ends\"><span>", run->label, "</span>");
    text_format(out, "<span>%s%s<b>%s</b></span></div>\n", figure, *speedup ? " &middot; " : "", speedup);
    text_format(out,
                "<svg class=\"bar c%zu\" aria-hidden=\"true\"><rect width=\"%.1f%%\" height=\"12\" rx=\"2\"/>"
                "</svg>\n",
                colour_of(runs, run), fmax(share * 100, 0.5));
}

static void add_bars(struct text *out, const struct bench_runs *runs, const char *test)
{
    add_html(out, "<section><h3>", test,
             report_is_access_time(test) ? " <span class=\"soft\">shorter is better</span></h3>\n"
                                         : "</h3>\n");
    FOR_EACH (run, runs) {
        const struct bench_result *result = run_result(run, test);
        if (result)
            add_bar(out, runs, run,
                    report_is_access_time(test) ? format_latency(result->mean_us).text
                                                : format_speed(result->bytes_per_second).text,
                    report_speedup(runs, run, test).text, report_share(runs, result));
    }
    text_add_string(out, "</section>\n");
}

static void add_boot_times(struct text *out, const struct bench_runs *runs)
{
    double slowest = 0;
    FOR_EACH (run, runs)
        slowest = fmax(slowest, run->boot_seconds);
    text_add_string(out, "<section><h3>boot time <span class=\"soft\">shorter is better</span></h3>\n");
    FOR_EACH (run, runs) {
        AUTO_FREE char *figure = xformat("%.1f s", run->boot_seconds);
        if (run->boot_seconds > 0)
            add_bar(out, runs, run, figure, report_boot_speedup(runs, run).text, run->boot_seconds / slowest);
    }
    text_add_string(out, "</section>\n");
}

static const struct speeds *samples_of(const struct bench_run *run, const char *test)
{
    const struct bench_result *result = run_result(run, test);
    return result && result->samples.count > 1 ? &result->samples : NULL;
}

static void add_plot(struct text *out, const struct bench_runs *runs, const char *test)
{
    double top = 0;
    FOR_EACH (run, runs)
        for (size_t i = 0; samples_of(run, test) && i < samples_of(run, test)->count; i++)
            top = fmax(top, samples_of(run, test)->items[i]);
    if (top < 1)
        return;
    double step = pow(10, floor(log10(top))) / 2;
    top = ceil(top / step) * step;
    add_html(out, "<section><h3>", test, " <span class=\"soft\">from start to end</span></h3>\n<p>");
    FOR_EACH (run, runs)
        if (samples_of(run, test))
            add_key(out, runs, run);
    text_format(out,
                "</p>\n<div class=\"soft\">%s</div>\n<svg class=\"plot\" viewBox=\"0 0 100 100\" "
                "preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Speed across the device\">\n"
                "<path d=\"M0 0H100M0 25H100M0 50H100M0 75H100M0 100H100\"/>\n",
                format_speed(top).text);
    FOR_EACH (run, runs) {
        const struct speeds *samples = samples_of(run, test);
        if (!samples)
            continue;
        text_format(out, "<polyline class=\"c%zu\" points=\"", colour_of(runs, run));
        for (size_t i = 0; i < samples->count; i++)
            text_format(out, "%.2f,%.2f ", 100.0 * (double)i / (double)(samples->count - 1),
                        100 - 100 * samples->items[i] / top);
        text_add_string(out, "\"/>\n");
    }
    text_add_string(out, "</svg>\n<div class=\"ends soft\"><span>0 MB/s, start</span><span>end</span></div>"
                         "</section>\n");
}

static void add_table(struct text *out, const struct bench_runs *runs, const struct strings *names)
{
    text_add_string(out,
                    "<h2>All figures</h2>\n<section class=\"scroll\"><table>\n<tr><th>test</th><th>run</th>"
                    "<th>MB/s</th><th>IOPS</th><th>mean</th><th>p50</th><th>p99</th></tr>\n");
    FOR_EACH (name, names)
        FOR_EACH (run, runs) {
            const struct bench_result *result = run_result(run, *name);
            if (!result)
                continue;
            add_html(out, "<tr><td>", *name, "</td>");
            add_html(out, "<td>", run->label, "</td>");
            text_format(
                out,
                "<td><span class=\"soft\">%s</span> %s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td>"
                "</tr>\n",
                format_repeats(result).text, format_figure(result->bytes_per_second / 1e6).text,
                format_figure(result->iops).text, format_latency(result->mean_us).text,
                format_latency(result->p50_us).text, format_latency(result->p99_us).text);
        }
    text_add_string(out, "</table></section>\n");
}

void report_html(const struct bench_runs *runs, struct text *out)
{
    AUTO(strings_free) struct strings names = {0};
    report_test_names(runs, &names);
    text_format(out, "%s<div class=\"grid\">\n", head);
    FOR_EACH (run, runs) {
        AUTO_FREE char *facts = report_facts(run);
        text_add_string(out, "<section><h3>");
        add_key(out, runs, run);
        text_format(out, "<span class=\"soft\">%.10s</span></h3>\n",
                    run->time ? format_instant((int64_t)run->time).text : "");
        add_html(out, "<p class=\"soft\">", facts, "</p>\n<ul>");
        FOR_EACH (finding, &run->findings)
            add_html(out, "<li>", *finding, "</li>\n");
        text_add_string(out, "</ul></section>\n");
    }
    text_add_string(out, "</div>\n<h2>Speed</h2>\n<div class=\"grid\">\n");
    FOR_EACH (name, &names)
        add_bars(out, runs, *name);
    if (report_has_boot_times(runs))
        add_boot_times(out, runs);
    FOR_EACH (name, &names)
        add_plot(out, runs, *name);
    text_add_string(out, "</div>\n");
    add_table(out, runs, &names);
    text_add_string(out, "<p class=\"soft\">Measured by bootshift. 1 MB is 1,000,000 bytes. Speed-ups are "
                         "against the first run.</p>\n</body>\n</html>\n");
}
