#include "cli/migration_status.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/explain.h"
#include "bootshift/migration/verify.h"
#include "cli/output.h"

#include <unistd.h>

/* The system may run on from its cache for a long time, so this reads past that. */
static int read_own_disk(const char *name)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO_FREE char *node = sys_device(name);
    char sector[512];
    if (!*name || geteuid() != 0 || access(node, R_OK) < 0 || medium_open(node, &medium) < 0)
        return 0;
    TRY(medium_read(&medium, sector, sizeof(sector), 0));
    TRY(table_read(&medium, table));
    FOR_EACH (partition, table)
        if (partition->start < medium.size)
            TRY(medium_read(&medium, sector, sizeof(sector), partition->start));
    return 0;
}

static bool own_disk_fails(const char *name, struct notes *notes)
{
    if (read_own_disk(name) >= 0)
        return false;
    note_set_remedy(
        note_add(notes, NOTE_WARNING, "root-unreadable",
                 "The disk that this system runs from IS FAILING: %s.", error_last()->cause),
        "Check its cable and power supply, and see what 'dmesg' says. If it goes on failing after a "
        "reboot, 'bootshift clone --rescue' saves what can still be read.");
    return true;
}

static char *describe_next_boot(const struct running_system *system)
{
    const struct state *state = &system->record.state;
    if (!system->knows_route)
        return xstrdup(geteuid() != 0 ? "run this as root to see"
                                      : "unknown, since the disks cannot be read");
    if (verify_lacks_loader(system))
        return xstrdup(reword_boot("THE BOARD WILL NOT START until the card is back, with its kernel"));
    if (state->behind && system->route.side == state_destination(state) && !system->other_is_gone)
        return xformat("the %s. The move finishes when you reboot", side_title(system->route.side));
    return explain_route(system->route);
}

static void show_catch_up(const struct running_system *system)
{
    say_folded("Catch-up:    ", "due at shutdown%s%s, after which the %s starts",
               system->knows_bytes_due ? ", about " : "",
               system->knows_bytes_due ? format_size(system->bytes_due).text : "",
               side_title(other_side(state_destination(&system->record.state))));
}

void migration_status_show(struct invocation *call, const char *root_disk)
{
    AUTO(running_system_free) struct running_system system = {.settings = &call->settings};
    AUTO(notes_free) struct notes findings = {0};
    AUTO(text_free) struct text words = {0};
    bool is_failing = own_disk_fails(root_disk, &call->notes);
    json_set_string(call->result, "migration", NULL);
    if (verify_running(&system, &findings) >= 0 && !is_failing && verify_observe(&system, true) < 0)
        note_add(&call->notes, NOTE_WARNING, "other-disk-unreadable",
                 "Which disk starts next is unknown: %s.", error_last()->cause);
    FOR_EACH (note, &findings)
        if (streq(note->code, "bad-record"))
            note_copy(&call->notes, note);
    if (system.side == SIDE_NEITHER)
        return;
    verify_services(&system, &call->notes);
    verify_json(&system, call->result);
    if (is_failing) {
        say_folded("Migration:   ", "This system runs from the %s, which cannot be read now.",
                   side_title(system.side));
        say("Next boot:   unknown");
        return;
    }
    verify_summarise(&system, &words);
    say_folded("Migration:   ", "%s", words.data);
    explain_warning(&system.record, system.side, NOTE_WARNING, &call->notes);
    verify_judge_loader(&system, &call->notes);
    AUTO_FREE char *data = explain_data(&system.record, system.side, system.other_is_gone);
    AUTO_FREE char *next = describe_next_boot(&system);
    say_folded("Data:        ", "%s", data);
    if (system.record.state.behind)
        show_catch_up(&system);
    say_folded("Next boot:   ", "%s", next);
}
