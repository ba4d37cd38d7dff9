#include "bootshift/base/error.h"
#include "bootshift/commands/comparison.h"
#include "cli/output.h"
#include "cli/runs.h"

static int load_migration(struct invocation *call, struct bench_runs *runs)
{
    if (!TRY(comparison_load(call->settings.state_dir, runs, &call->notes)))
        return with_remedy(refuse("%s holds no benchmark of a migration", call->settings.state_dir),
                           "Name files that 'bootshift bench --save FILE' wrote.");
    return 0;
}

static int run_report(struct invocation *call)
{
    AUTO(bench_runs_free) struct bench_runs runs = {0};
    TRY(runs_check_options(call));
    if (!call->operands.count)
        TRY(load_migration(call, &runs));
    FOR_EACH (path, &call->operands)
        if (!TRY(runs_load(*path, &runs)))
            return refuse("there is no file %s", *path);
    AUTO(strings_free) struct strings labels = {0};
    option_values(call, "label", &labels);
    if (labels.count > runs.count)
        return bad_usage("there are more labels than runs");
    for (size_t i = 0; i < labels.count; i++)
        COPY_STRING(runs.items[i].label, labels.items[i]);
    return runs_show(call, &runs);
}

static const struct option_spec options[] = {
    {"format", "NAME", "text (the default), markdown or csv", 0},
    {"html", "FILE", "also write a page with charts", 0},
    {"label", "TEXT", "rename a run; once for each, in order", 0},
    {0},
};

const struct command command_report = {
    .name = "report",
    .operands = "[FILE...]",
    .summary = "compare saved benchmarks; without files, before and after the move",
    .most_operands = SIZE_MAX,
    .options = options,
    .run = run_report,
};
