#include "bootshift/migration/verify.h"
#include "bootshift/base/error.h"
#include "cli/output.h"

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

static int verify_this_system(struct invocation *call)
{
    AUTO(running_system_free) struct running_system system = {0};
    TRY(verify_running(&system, &call->notes));
    if (option_given(call, "first-boot")) {
        TRY(first_boot(&system, &call->notes));
        /* What was true a moment ago may not be now. */
        if (system.side == SIDE_CARD)
            record_warn(&system.record, system.side, NOTE_WARNING, &call->notes);
    } else {
        TRY(verify_next_boot(&system, &call->notes));
    }
    show_placement("root", &system.root, call->result);
    show_placement("boot", &system.boot, call->result);
    if (system.side != SIDE_NEITHER) {
        json_object *migration = json_set_object(call->result, "migration");
        record_summary(&system.record, migration);
        json_set_string(migration, "running_from", side_name(system.side));
    }
    if (notes_first(&call->notes, NOTE_FAULT))
        return fault("the running system is not where it should be");
    AUTO(text_free) struct text words = {0};
    if (system.side == SIDE_NEITHER)
        text_add_string(&words, "The system runs from the drive.");
    else
        record_explain(&system.record, system.side, &words);
    say_folded("", "%s", words.data);
    return 0;
}

static int verify(struct invocation *call)
{
    if (!call->operands.count)
        return verify_this_system(call);
    if (option_given(call, "first-boot"))
        return bad_usage("--first-boot is about the running system, and takes no DISK");
    const char *name = call->operands.items[0];
    json_set_string(call->result, "disk", name);
    json_set_bool(call->result, "has_system", TRY(verify_disk(name, &call->notes)));
    bool is_sound = !notes_first(&call->notes, NOTE_FAULT);
    json_set_bool(call->result, "bootable", is_sound);
    if (!is_sound)
        return fault("%s would not boot as it should", name);
    show_notes(call);
    say_folded(
        "",
        notes_first(&call->notes, NOTE_WARNING)
            ? "No fault was found on %s."
            : "%s would boot: its table is sound, and every reference leads to the intended partition.",
        name);
    return 0;
}

static const struct option_spec options[] = {
    {"first-boot", NULL, "also settle a trial boot, as the first-boot unit does", 0},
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
