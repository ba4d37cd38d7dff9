#include "bootshift/migration/verify.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/verify_disk.h"
#include "bootshift/migration/explain.h"
#include "bootshift/migration/migrate.h"
#include "bootshift/migration/other_commands.h"
#include "bootshift/system/chain.h"
#include "cli/output.h"

#include <syslog.h>

static void show_placement(const char *key, const struct placement *placement, json_object *result)
{
    if (!placement->mount_point) {
        json_set_string(result, key, NULL);
        return;
    }
    AUTO_FREE char *device = xformat("/dev/%s", placement->from.device);
    AUTO_FREE char *disk = xformat("/dev/%s", placement->from.disk);
    const struct drive *drive = &placement->drive;
    json_object *object = json_set_object(result, key);
    json_set_string(object, "mount_point", placement->mount_point);
    json_set_string(object, "device", device);
    json_set_string(object, "disk", disk);
    json_set_string(object, "bus", bus_name(drive->bus));
    json_set_string(object, "model", drive->model);
    say_folded("", "%s is on %s (%s%s%s)", placement->mount_point, device, bus_name(drive->bus),
               drive->model[0] ? ", " : "", drive->model);
}

/* Nobody is logged in, so the journal and the unit's failure have to tell. */
static void raise_alarm(struct invocation *call, const struct running_system *system)
{
    AUTO(text_free) struct text words = {0};
    AUTO(text_free) struct text safe = {0};
    if (system->side == SIDE_NEITHER || !explain_record(&system->record, system->side, &words))
        return;
    text_add_printable(&safe, words.data);
    openlog("bootshift", 0, LOG_DAEMON);
    syslog(LOG_ERR, "%s", safe.data);
    if (system->should_reboot && migration_reboot() < 0)
        note_add(&call->notes, NOTE_WARNING, "reboot-pending", reword("Reboot to return to the card: %s."),
                 error_last()->cause);
}

static int examine(struct invocation *call, struct running_system *system, unsigned root)
{
    TRY(verify_running(system, &call->notes));
    if (option_given(call, "first-boot")) {
        int status = verify_settle(system, EVENT_BOOT, &call->notes);
        struct error cause = *error_last();
        raise_alarm(call, system);
        *error_last() = cause;
        return status;
    }
    if (option_given(call, "dismiss"))
        TRY(verify_dismiss(system, &call->notes));
    TRY(verify_observe(system, false));
    verify_services(system, &call->notes);
    return verify_running_disk(system->root.from.disk, root ? root : system->record.disks[system->side].root,
                               &call->notes);
}

static int verify_this_system(struct invocation *call, unsigned root)
{
    AUTO(running_system_free) struct running_system system = {.settings = &call->settings};
    AUTO(text_free) struct text words = {0};
    if (option_given(call, "settle")) {
        AUTO(notes_free) struct notes unused = {0};
        TRY(verify_running(&system, &unused));
        return verify_settle(&system, EVENT_REVIEW, &call->notes);
    }
    TRY(examine(call, &system, root));
    bool is_only_waiting = verify_awaits_reboot(&system) && !notes_first(&call->notes, NOTE_FAULT);
    show_placement("root", &system.root, call->result);
    show_placement("boot", &system.boot, call->result);
    show_notes(call);
    verify_judge(&system, &call->notes);
    verify_json(&system, call->result);
    if (system.side == SIDE_NEITHER) {
        text_add_string(&words, reword("The system runs from the drive."));
    } else if (!explain_record(&system.record, system.side, &words) && system.other_is_gone) {
        text_free(&words);
        verify_summarise(&system, &words);
    }
    if (is_only_waiting) {
        pass_over_notes(call);
        say_folded("", "%s", words.data);
        return fault(reword("the move is not complete until the board has started from the drive"));
    }
    const struct note *first = notes_first(&call->notes, NOTE_FAULT);
    if (first)
        return fault(streq(first->code, "stranded-files")
                         ? reword("the card holds files that the running system lacks")
                         : "the running system is not where it should be");
    say_folded("", "%s", words.data);
    return 0;
}

static int verify_named_disk(struct invocation *call, const char *name, unsigned root)
{
    struct disk_role role;
    int64_t instant;
    json_set_string(call->result, "disk", name);
    TRY(migration_check_disk(&call->settings, name, &role, &call->notes));
    json_set_bool(call->result, "has_system",
                  TRY(verify_disk(name, root ? root : role.root, &instant, &call->notes)));
    FOR_EACH (note, &call->notes)
        if (role.is_waiting && streq(note->code, CHAIN_HIDDEN)) {
            *note = (struct note){NOTE_INFO, "catch-up-due", note->text, note->remedy};
            note_set_remedy(note, "The catch-up gives them their names back.");
        }
    instant = (int64_t)max_u64((uint64_t)instant, (uint64_t)role.instant);
    json_set_string(call->result, "data", instant ? format_instant(instant).text : NULL);
    bool is_sound = !notes_first(&call->notes, NOTE_FAULT);
    json_set_bool(call->result, "bootable", is_sound);
    AUTO(strings_free) struct strings reasons = {0};
    enum verdict verdict = notes_verdict(&call->notes, &reasons);
    json_set_string(call->result, "verdict", verdict_name(verdict));
    json_set_strings(call->result, "verdict_reasons", &reasons);
    if (instant)
        say_folded("", "%s holds the data of %s, and whatever was written to it since.", name,
                   format_instant(instant).text);
    if (!is_sound)
        return fault("%s will not boot as it should", name);
    show_notes(call);
    say_folded(
        "",
        verdict == VERDICT_UNCHECKED
            ? "Whether %s boots is unchecked: no fault was found, but not all was understood."
            : "%s should boot: its table is sound, and every reference leads to the intended partition.",
        name);
    return 0;
}

static int verify(struct invocation *call)
{
    unsigned root;
    TRY(option_root(call, &root));
    if (!call->operands.count)
        return verify_this_system(call, root);
    if (option_given(call, "first-boot") || option_given(call, "settle") || option_given(call, "dismiss"))
        return bad_usage(
            "--first-boot, --settle and --dismiss are about the running system, and take no DISK");
    return verify_named_disk(call, call->operands.items[0], root);
}

static const struct option_spec options[] = {
    {"first-boot", NULL, "also settle a trial boot, as the first-boot unit does", 0},
    {"settle", NULL, "only finish what a migration has left to do, as kernel hooks do", 0},
    {"dismiss", NULL, "stop warning of the files that only the other disk holds", 0},
    ROOT_OPTION,
    KEY_FILE_OPTION,
    {0},
};

const struct command command_verify = {
    .name = "verify",
    .operands = "[DISK]",
    .summary = "check the running root, or whether DISK would boot",
    .most_operands = 1,
    .options = options,
    .run = verify,
};
