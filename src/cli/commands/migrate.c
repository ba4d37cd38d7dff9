#include "bootshift/migration/migrate.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/packed.h"
#include "bootshift/migration/bug_report.h"
#include "cli/choose_drive.h"
#include "cli/clone_view.h"
#include "cli/migration_view.h"
#include "cli/output.h"

#include <string.h>

static int read_options(struct invocation *call, struct migration *migration)
{
    struct clone_request *request = &migration->clone->request;
    const char *mode = option_value(call, "mode"), *fallback = option_value(call, "fallback");
    request->source = option_value(call, "from");
    request->target = call->operands.items[0];
    TRY(clone_read_options(call, request));
    AUTO_FREE char *disk = NULL;
    if ((request->target_partition = medium_disk_of(request->target, &disk))) {
        strings_add(&call->operands, disk);
        request->target = call->operands.items[1];
    }
    request->beside = option_given(call, "beside") || request->target_partition;
    if (request->beside && request->resume)
        return with_remedy(bad_usage("--resume does not work beside kept partitions"), "Leave it out.");
    if (is_packed_name(request->target))
        return bad_usage("a board cannot boot from a compressed image; 'bootshift clone' makes one");
    if (mode && !boot_mode_parse(mode, &migration->asked_mode))
        return bad_usage("--mode is full or root-only, not '%s'", mode);
    if (fallback && !streq(fallback, "normal") && !streq(fallback, "ssh-only"))
        return bad_usage("--fallback is normal or ssh-only, not '%s'", fallback);
    if (fallback)
        migration->asked_fallback = streq(fallback, "normal") ? FALLBACK_NORMAL : FALLBACK_SSH_ONLY;
    /* The benchmark would overwrite what --resume is there to keep. */
    migration->benchmarks = !option_given(call, "no-bench") && !request->resume;
    migration->reboots = option_given(call, "reboot");
    if (option_given(call, "catch-up") && option_given(call, "no-catch-up"))
        return bad_usage("--catch-up and --no-catch-up do not go together");
    migration->asked_catch_up = option_given(call, "catch-up")      ? CATCH_UP_YES
                                : option_given(call, "no-catch-up") ? CATCH_UP_NO
                                                                    : CATCH_UP_AUTO;
    return 0;
}

static void show_plan(struct invocation *call, const struct migration *migration)
{
    AUTO(strings_free) struct strings lines = {0};
    plan_begin(call);
    say_folded("Board:  ", "%s", migration->pair->facts.board.model);
    json_set_string(call->result, "board", migration->pair->facts.board.profile.id);
    json_set_string(call->result, "mode", boot_mode_name(migration->choice.mode));
    clone_show_plan(migration->clone, call->result);
    const struct clone *clone = migration->clone;
    if (!clone->plan.input.host && clone->facts.target_table.count && !clone->facts.kinship)
        say_folded("Erased: ", reword("all that the drive holds. To keep its partitions, add --beside."));
    migration_describe(migration, &lines);
    say_folded("Boot:   ", "%s. %s", boot_mode_name(migration->choice.mode), migration->choice.reason);
    FOR_EACH (line, &lines)
        say_folded("        ", "%s", *line);
    double seconds =
        clone_expected_seconds(migration->clone) + (migration->benchmarks ? comparison_seconds() : 0);
    say("Time:   about %s%s%s", format_duration(seconds).text,
        migration->benchmarks ? ", with the benchmark" : "", migration->reboots ? "; then a reboot" : "");
    show_notes(call);
}

static void show_outcome(struct invocation *call, const struct migration *migration)
{
    AUTO(strings_free) struct strings rows = {0};
    AUTO(strings_free) struct strings steps = {0};
    clone_show_outcome(migration->clone);
    if (migration->comparison) {
        comparison_rows(migration->comparison, &rows);
        say("%s", "");
    }
    FOR_EACH (row, &rows)
        say("%s", *row);
    show_notes(call);
    migration_next_steps(migration, &steps);
    if (migration->clone->services.stopped)
        strings_add(&steps, "The stopped services stay down until the reboot.");
    show_next_steps(&steps, call->result);
}

static int conclude(struct invocation *call, const struct migration *migration, int status)
{
    if (migration->is_arranged)
        start_json(migration->pair, call->result);
    if (migration->comparison)
        comparison_json(migration->comparison, call->result, "benchmark");
    return clone_conclude(call, migration->clone, status);
}

/* Advice to clone onto the target is not for an owner who wants to keep what that holds. */
static int prepare(struct migration *migration)
{
    int status = migration_prepare(migration);
    const char *path = migration->clone->target.path;
    AUTO_FREE char *remedy = xstrdup(error_last()->remedy);
    if (status < 0 && migration->clone->plan.input.host && strstr(remedy, "bootshift clone") &&
        strstr(remedy, path))
        error_set_remedy("%s But that erases all of %s, so name another drive.", remedy, path);
    return status;
}

static char *question_for(const struct clone *clone)
{
    const char *path = clone->target.path;
    if (!clone->plan.input.host)
        return xformat("Erase everything on %s and move the system there?", path);
    if (clone->request.target_partition)
        return xformat("Erase partition %u of %s and move the system there?", clone->request.target_partition,
                       path);
    return xformat(clone->facts.target_table.count ? "Replace the earlier copy of the system on %s?"
                                                   : "Move the system to the free space of %s?",
                   path);
}

static int ask_and_migrate(struct invocation *call, struct migration *migration)
{
    if (!call->operands.count)
        TRY(choose_drive(call, option_value(call, "from")));
    TRY(read_options(call, migration));
    TRY(prepare(migration));
    show_plan(call, migration);
    if (call->settings.dry_run)
        return 0;
    AUTO_FREE char *question = question_for(migration->clone);
    TRY(confirm(question));
    call->state = "The copy is complete, but the boot switch is not. The board still boots: run the same "
                  "command again, or 'bootshift rollback'.";
    /* Before the copy too, so that the drive has it, and a card whose migration never ends. */
    bug_report_save_plan(&call->settings, call->result, &call->notes, NULL);
    int status = migration_run(migration);
    if (status >= 0)
        show_outcome(call, migration);
    conclude(call, migration, status);
    bug_report_save_plan(&call->settings, call->result, &call->notes, &status);
    TRY(status);
    call->state = "The migration is complete. Reboot by hand.";
    return migration->reboots ? migration_reboot() : 0;
}

static int run_migrate(struct invocation *call)
{
    AUTO(migration_release) struct migration migration = migration_new(&call->settings, &call->notes);
    return conclude(call, &migration, ask_and_migrate(call, &migration));
}

const struct command command_migrate = {
    .name = "migrate",
    .operands = "[TARGET]",
    .summary = "move the running system to a drive and boot from it",
    .most_operands = 1,
    .options =
        (const struct option_spec[]){
            {"from", "SOURCE", "move this disk, not the one that holds /", 0},
            {"beside", NULL, "use the drive's free space, and keep its partitions", 0},
            {"mode", "MODE", "full, or root-only to keep the kernel on the source", 0},
            {"fallback", "KIND", "normal, or ssh-only: what the old disk runs if it starts", 0},
            {"no-bench", NULL, "skip the benchmark", 0},
            {"reboot", NULL, "reboot when done", 0},
            {"catch-up", NULL, "with --from: leave the switch to 'bootshift catch-up'", 0},
            {"no-catch-up", NULL, "switch now, and leave later writes on the source", 0},
            CLONE_SHARED_OPTIONS,
            {0},
        },
    .run = run_migrate,
};
