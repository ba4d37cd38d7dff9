#include "bootshift/commands/comparison.h"

#include "bootshift/base/disk_names.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/bench.h"
#include "bootshift/probe/machine.h"

#include <stdlib.h>
#include <unistd.h>

#define SUITE "quick"
#define BOOT_WAIT_SECONDS 120

struct comparison {
    struct bench_runs runs; /* the card, then the drive */
};

static char *state_path(const char *state_dir, const char *name)
{
    return xformat("%s/%s", state_dir, name);
}

int comparison_check(const struct comparison_request *request, struct notes *notes)
{
    struct suite suite;
    TRY(suite_load(SUITE, &suite));
    if (request->target->size < 4 * MIB)
        return with_remedy(refuse("%s is too small to benchmark", request->target->path), "Add --no-bench.");
    if (request->card_directory && bench_check_directory(request->card_directory) < 0)
        note_add(notes, NOTE_INFO, "bench-reads-only", reword("Only the card's reads will be measured: %s."),
                 error_last()->cause);
    return 0;
}

double comparison_seconds(void)
{
    struct suite suite;
    return suite_load(SUITE, &suite) < 0 ? 0 : 2 * suite_seconds(&suite);
}

static int run_both(const struct comparison_request *request, struct bench_runs *runs)
{
    const char *directory = request->card_directory;
    struct bench_target card = {.label = "card", .medium = request->card};
    struct bench_target drive = {
        .label = "drive", .medium = request->target, .destructive = true, .margin = MIB};
    struct suite suite;
    TRY(suite_load(SUITE, &suite));
    if (directory && bench_check_directory(directory) == 0)
        card.directory = directory;
    TRY(bench_target_run(request->board, &suite, &card, 1, runs));
    if (request->card_is_running)
        runs->items[0].boot_seconds = machine_boot_seconds();
    return bench_target_run(request->board, &suite, &drive, 1, runs);
}

int comparison_run(const struct comparison_request *request, struct comparison **out)
{
    *out = xalloc(sizeof(**out));
    if (run_both(request, &(*out)->runs) == 0)
        return 0;
    comparison_free(out);
    return ERROR_FAILED;
}

void comparison_free(struct comparison **comparison)
{
    if (*comparison)
        bench_runs_free(&(*comparison)->runs);
    free(*comparison);
    *comparison = NULL;
}

void comparison_rows(const struct comparison *comparison, struct strings *rows)
{
    const struct bench_run *card = &comparison->runs.items[0], *drive = card + 1;
    strings_format(rows, "%-16s %12s %12s %9s", "TEST", reword("CARD"), "DRIVE", "SPEED-UP");
    FOR_EACH (after, &drive->tests) {
        const struct bench_result *before = run_result(card, after->name);
        struct phrase speed = format_speed(after->bytes_per_second);
        if (before)
            strings_format(rows, "%-16s %12s %12s %8.1fx", after->name,
                           format_speed(before->bytes_per_second).text, speed.text,
                           after->bytes_per_second / before->bytes_per_second);
        else if (!*after->skipped)
            strings_format(rows, "%-16s %12s %12s %9s", after->name, "-", speed.text, "-");
    }
    if (*card->caveat || *drive->caveat)
        strings_add(rows, "An image or a cache was measured here, not a drive alone.");
}

void comparison_json(const struct comparison *comparison, json_object *parent, const char *key)
{
    json_object *entry = json_set_object(parent, key);
    runs_to_json(&comparison->runs, entry);
    json_object *speedups = json_set_object(entry, "speedups");
    FOR_EACH (before, &comparison->runs.items[0].tests) {
        const struct bench_result *after = run_result(&comparison->runs.items[1], before->name);
        if (after && !*before->skipped)
            json_set_real(speedups, before->name, after->bytes_per_second / before->bytes_per_second);
    }
}

void comparison_document(const struct comparison *comparison, struct text *out)
{
    AUTO(json_release) json_object *document = runs_document(&comparison->runs);
    json_print(document, out);
}

int comparison_save(const struct comparison *comparison, const char *state_dir)
{
    AUTO_FREE char *before = state_path(state_dir, COMPARISON_BEFORE_FILE);
    AUTO_FREE char *after = state_path(state_dir, COMPARISON_AFTER_FILE);
    TRY(directory_make(state_dir, 0755));
    TRY(file_remove(after));
    return runs_save(before, &comparison->runs);
}

/* Waiting also keeps the benchmark and the start-up from slowing each other. */
static double wait_for_boot_time(void)
{
    double seconds = machine_boot_seconds(), deadline = monotonic_seconds() + BOOT_WAIT_SECONDS;
    while (seconds <= 0 && sys_exists("/run/systemd/system") && monotonic_seconds() < deadline &&
           interrupt_check() == 0) {
        sleep(2);
        seconds = machine_boot_seconds();
    }
    return seconds;
}

int comparison_after_boot(const struct board *board, const char *state_dir, const char *directory,
                          struct notes *notes)
{
    AUTO_FREE char *before = state_path(state_dir, COMPARISON_BEFORE_FILE);
    AUTO_FREE char *after = state_path(state_dir, COMPARISON_AFTER_FILE);
    AUTO(bench_runs_free) struct bench_runs runs = {0};
    struct bench_target root = {.label = "after", .directory = directory};

    struct suite suite;
    if (access(before, F_OK) < 0 || access(after, F_OK) == 0)
        return 0;

    TRY(suite_load(SUITE, &suite));
    TRY(bench_check_directory(directory));
    double boot_seconds = wait_for_boot_time();
    TRY(bench_target_run(board, &suite, &root, 1, &runs));
    runs.items[0].boot_seconds = boot_seconds;
    TRY(runs_save(after, &runs));
    note_add(notes, NOTE_INFO, "bench-saved", "The new root has been measured: see 'bootshift report'.");
    return 1;
}

int comparison_load(const char *state_dir, struct bench_runs *runs, struct notes *notes)
{
    AUTO_FREE char *before = state_path(state_dir, COMPARISON_BEFORE_FILE);
    AUTO_FREE char *after = state_path(state_dir, COMPARISON_AFTER_FILE);
    AUTO(bench_runs_free) struct bench_runs later = {0};
    if (!TRY(runs_load(before, runs)))
        return 0;
    if (!TRY(runs_load(after, &later))) {
        note_add(
            notes, NOTE_INFO, "no-after-run",
            "These are the figures from before the copy. The new root is measured after its first boot.");
        return 1;
    }
    /* The new root's run takes the place of the raw drive's. */
    struct bench_run *second = runs->count > 1 ? &runs->items[1] : LIST_APPEND(runs), replaced = *second;
    *second = later.items[0];
    later.items[0] = replaced;
    COPY_STRING(runs->items[0].label, "before");
    return 1;
}
