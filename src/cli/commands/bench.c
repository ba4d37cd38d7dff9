#include "bootshift/commands/bench.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/damage.h"
#include "bootshift/migration/other_commands.h"
#include "cli/output.h"
#include "cli/runs.h"

#include <stdlib.h>

struct operands {
    struct bench_operand *items;
    size_t count;
};

static void operands_close(struct operands *operands)
{
    FOR_EACH (operand, operands)
        bench_operand_close(operand);
    free(operands->items);
}

static int option_blocks(const struct invocation *call, const char *name, uint64_t least, uint64_t *bytes)
{
    TRY(option_size(call, name, bytes));
    if (option_given(call, name) && *bytes < least)
        return bad_usage("--%s takes %s at least", name, format_size(least).text);
    *bytes = round_down(*bytes, BLOCK_UNIT);
    return 0;
}

static int choose_suite(const struct invocation *call, struct suite *suite)
{
    uint64_t samples = 0, sample_size = 0;
    bool has_samples = false;
    TRY(suite_load(option_given(call, "suite") ? option_value(call, "suite") : "quick", suite));
    TRY(option_count(call, "samples", SAMPLE_LIMIT, &samples));
    TRY(option_blocks(call, "sample-size", BLOCK_UNIT, &sample_size));
    TRY(option_blocks(call, "size", MIB, &suite->size));
    if (option_given(call, "size"))
        suite->fill_seconds = 0;
    for (struct bench_test *test = suite->tests; test < suite->tests + suite->count; test++) {
        if (test->pattern != PATTERN_SPREAD)
            continue;
        has_samples = true;
        test->count = samples ? samples : test->count;
        test->block = sample_size ? sample_size : test->block;
    }
    if ((samples || sample_size) && !has_samples)
        return bad_usage("suite %s takes no samples; try --suite disks", suite->name);
    return 0;
}

static bool will_erase(const struct invocation *call, const struct bench_operand *operand)
{
    return option_given(call, "destructive") && !operand->directory;
}

static int check_apart(const struct operands *operands, const struct bench_operand *erased)
{
    const struct medium *disk = &erased->medium;
    FOR_EACH (other, operands)
        if (other != erased && !other->directory &&
            place_overlaps(&disk->place, disk->size, &other->medium.place, other->medium.size))
            return refuse("%s and %s are the same disk", disk->path, other->medium.path);
    return 0;
}

static int check_unneeded(struct invocation *call, const struct medium *disk)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    TRY(table_read(disk, table));
    migration_note_erasure(&call->settings, disk, table, &call->notes);
    return migration_check_unneeded(&call->settings, disk, table, NULL);
}

static void show_erasure(const struct medium *disk)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    say_folded("", "%s (%s, %s%s%s) will be ERASED and overwritten with test data.", disk->path,
               *disk->drive.model ? disk->drive.model
               : disk->is_image   ? "image"
                                  : "no model",
               format_size(disk->size).text, *disk->drive.serial ? ", serial " : "", disk->drive.serial);
    AUTO(damage_free) struct damage damage = {0};
    if (damage_find(disk, &damage))
        say_folded("", "It is damaged: %s.", damage.words.data);
    if (table_read(disk, table) < 0)
        return;
    for (const struct partition *partition = table->items; partition < table->items + table->count;
         partition++)
        say("  partition %u: %s %s %s", partition->number, format_size(partition->size).text,
            partition->fs.type, partition->fs.label);
}

/* Returns 1 to go on, 0 after a dry run. Every disk is claimed before the first is written. */
static int agree(struct invocation *call, const struct suite *suite, struct operands *operands)
{
    bool erases = false;
    FOR_EACH (operand, operands) {
        if (will_erase(call, operand)) {
            TRY(check_apart(operands, operand));
            TRY(check_unneeded(call, &operand->medium));
            plan_begin(call);
            show_erasure(&operand->medium);
            show_notes(call);
            erases = true;
        } else if (call->settings.dry_run) {
            say_folded("", "%s: suite %s, %s %s", operand->label, suite->name,
                       operand->directory ? "through a scratch file in" : "only reading",
                       operand->directory ? operand->directory : operand->medium.path);
        }
    }
    if (call->settings.dry_run)
        return 0;
    if (erases)
        TRY(confirm("Erase and benchmark?"));
    FOR_EACH (operand, operands)
        if (will_erase(call, operand))
            TRY(claim_take(&operand->medium));
    return 1;
}

static int run_operand(struct invocation *call, const struct board *board, const struct suite *suite,
                       struct bench_operand *operand, const char *label, unsigned repeats,
                       struct bench_runs *runs)
{
    struct bench_target target = {.label = label,
                                  .directory = operand->directory,
                                  .medium = operand->medium.fd >= 0 ? &operand->medium : NULL,
                                  .destructive = will_erase(call, operand)};
    if (target.destructive) {
        call->state = "The disks named with --destructive hold test data.";
        TRY(bench_operand_clear(operand));
    }
    return bench_target_run(board, suite, &target, repeats, runs);
}

static int run_bench(struct invocation *call)
{
    AUTO(operands_close) struct operands operands = {0};
    AUTO(bench_runs_free) struct bench_runs runs = {0};
    AUTO(strings_free) struct strings labels = {0};
    const char *save_path = option_value(call, "save");
    struct suite suite;
    struct board board;
    uint64_t repeats = 1;
    option_values(call, "label", &labels);
    if (labels.count > call->operands.count)
        return bad_usage("there are more labels than paths");
    TRY(option_count(call, "repeat", REPEAT_LIMIT, &repeats));
    TRY(choose_suite(call, &suite));
    TRY(runs_check_options(call));
    TRY(runs_check_output(call, "save"));
    TRY(board_detect(&call->settings, &board, NULL));
    FOR_EACH (path, &call->operands)
        TRY(bench_operand_open(*path, option_given(call, "destructive"), LIST_APPEND(&operands)));
    if (!TRY(agree(call, &suite, &operands)))
        return 0;

    for (size_t i = 0; i < operands.count; i++)
        if (run_operand(call, &board, &suite, &operands.items[i],
                        i < labels.count ? labels.items[i] : operands.items[i].label, (unsigned)repeats,
                        &runs) < 0)
            return ERROR_FAILED;
    int shown = runs_show(call, &runs);
    return (save_path && runs_save(save_path, &runs) < 0) || shown < 0 ? ERROR_FAILED : 0;
}

static const struct option_spec options[] = {
    {"suite", "NAME", "quick, crystal, hdparm, dd, disks, system or a file", 0},
    {"repeat", "N", "run each test N times: median, best, spread", 0},
    {"size", "SIZE", "of the test area, in place of the suite's", 0},
    {"samples", "N", "for the disks suite: how many", 0},
    {"sample-size", "SIZE", "for the disks suite: how large", 0},
    {"destructive", NULL, "erase raw disks and images, to time writes too", 0},
    {"label", "TEXT", "name a run; once for each PATH, in order", 0},
    {"save", "FILE", "keep the results, for 'bootshift report'", 0},
    {"format", "NAME", "text (the default), markdown or csv", 0},
    {"html", "FILE", "also write a page with charts", 0},
    {0},
};

const struct command command_bench = {
    .name = "bench",
    .operands = "PATH...",
    .summary = "measure directories, disks or images, side by side",
    .fewest_operands = 1,
    .most_operands = RUN_LIMIT,
    .options = options,
    .run = run_bench,
};
