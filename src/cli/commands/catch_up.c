#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/shutdown.h"
#include "bootshift/migration/start.h"
#include "bootshift/sync/file_sync.h"
#include "cli/migration_view.h"
#include "cli/output.h"

static int follow(const char *name)
{
    AUTO(system_disk_release) struct system_disk disk = {0};
    if (!name)
        return bad_usage("--follow needs --from");
    TRY(require_root("follow a disk"));
    TRY(system_disk_open(name, &disk));
    interrupt_defer();
    return follow_run(&(struct follow){.source = disk.medium, .table = disk.table});
}

static void show_plan(struct invocation *call, const struct catch_up *catch_up)
{
    const struct system_disk *disks = catch_up->pair->facts.disks;
    json_set_string(call->result, "card", disks[SIDE_CARD].medium->path);
    json_set_string(call->result, "drive", disks[SIDE_DRIVE].medium->path);
    plan_begin(call);
    say_folded("From:  ", "%s", disks[other_side(catch_up->target)].medium->path);
    say_folded("To:    ", "%s", disks[catch_up->target].medium->path);
    if (catch_up->is_last)
        say_folded("", "What has changed is copied, and the next boot then starts the %s.",
                   side_title(catch_up->target));
    else
        say_folded("", "What has changed is copied. Shutdown copies the rest, and switches the boot.");
}

#define INCOMPLETE                                                                                           \
    "The catch-up is incomplete, so the board keeps to the disk that has all the data. It is safe to run "   \
    "again."

static int finish(struct invocation *call, struct catch_up *catch_up)
{
    struct pair *pair = catch_up->pair;
    catch_up_show_outcome(catch_up, call->result);
    record_summary(&pair->facts.record, other_side(catch_up->target),
                   json_set_object(call->result, "migration"));
    TRY(start_hand_over(pair));
    return pair_close(pair);
}

static int at_shutdown(struct invocation *call, struct catch_up *catch_up, const char *word)
{
    static const char *const kinds[] = {
        [SHUTDOWN_REBOOT] = "reboot", [SHUTDOWN_POWEROFF] = "poweroff", [SHUTDOWN_KEXEC] = "kexec"};
    enum shutdown_kind kind = SHUTDOWN_REBOOT;
    while (!streq(word, kinds[kind]))
        if (++kind == COUNT_OF(kinds))
            return bad_usage("--at-shutdown is reboot, poweroff or kexec, not '%s'", word);
    if (call->settings.dry_run)
        return 0;
    TRY(confirm("Catch up?"));
    int has_caught_up = catch_up_at_shutdown(catch_up, option_value(call, "from"), kind);
    call->state = catch_up->is_last ? INCOMPLETE : NULL;
    if (!TRY(has_caught_up))
        return pair_close(catch_up->pair);
    TRY(finish(call, catch_up));
    if (catch_up->ends_writers && catch_up->has_switched)
        shutdown_seal_root();
    return 0;
}

static int run_catch_up(struct invocation *call)
{
    const char *from = option_value(call, "from"), *shutdown = option_value(call, "at-shutdown");
    if (option_given(call, "follow"))
        return follow(from);
    AUTO(pair_free) struct pair *pair = pair_new(&call->settings, &call->notes);
    AUTO(catch_up_release) struct catch_up catch_up = {.pair = pair};
    if (shutdown)
        return at_shutdown(call, &catch_up, shutdown);
    if (!TRY(pair_open(pair, from)))
        return with_remedy(refuse("%s has no migration on record", from ? from : "this system"),
                           "For a clone, use 'bootshift clone --update'.");
    TRY(catch_up_choose_target(pair, &catch_up.target));
    catch_up.is_last = pair->facts.world.running == SIDE_NEITHER || !running_under_systemd();
    TRY(catch_up_check(&catch_up));
    show_plan(call, &catch_up);
    if (!call->settings.dry_run) {
        TRY(confirm("Catch up now?"));
        call->state = INCOMPLETE;
        TRY(catch_up_run(&catch_up));
        return finish(call, &catch_up);
    }
    uint64_t bytes;
    TRY(catch_up_measure(&catch_up, &bytes));
    json_set_number(call->result, "bytes", bytes);
    say("About %s are due.", format_size(bytes).text);
    return 0;
}

static const struct option_spec options[] = {
    {"from", "CARD", "the disk that is moved from, if that is not the running one", 0},
    {"at-shutdown", "KIND", "for the shutdown unit: reboot, poweroff or kexec", 0},
    {"follow", NULL, "for migrate: keep note of the changes until then", 0},
    KEY_FILE_OPTION,
    {0},
};

const struct command command_catch_up = {
    .name = "catch-up",
    .operands = "",
    .summary = "copy what has changed since migrate; shutdown does this",
    .options = options,
    .run = run_catch_up,
};
