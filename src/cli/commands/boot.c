#include "bootshift/base/error.h"
#include "bootshift/commands/boot_files.h"
#include "bootshift/migration/other_commands.h"
#include "cli/firmware.h"
#include "cli/output.h"

static int make_change(struct invocation *call, const struct firmware_change *change, struct system *system)
{
    json_set_string(call->result, "change", firmware_change_summary(change));
    FOR_EACH (sentence, firmware_change_by_hand(change))
        note_add(&call->notes, NOTE_WARNING, "by-hand", "%s", *sentence);
    if (firmware_change_is_empty(change)) {
        say("There is nothing to change.");
        return 0;
    }
    say_folded("Plan:        ", "%s", firmware_change_summary(change));
    show_notes(call);
    if (call->settings.dry_run)
        return 0;
    TRY(confirm("Stage this for the next boot?"));
    call->state = "The EEPROM is as it was. 'bootshift boot' shows whether an update is staged.";
    struct volume *boot = NULL;
    TRY(volumes_get(system_begin_writing(system), system->firmware_partition, &boot));
    TRY(firmware_apply(change, boot));
    TRY(system_flush(system));
    json_set_bool(call->result, "staged", true);
    say("Staged and read back. Reboot to flash it, and keep the power on meanwhile.");
    return 0;
}

static int run_boot(struct invocation *call)
{
    const char *order = option_value(call, "order"), *from = option_value(call, "from");
    bool update = option_given(call, "update-firmware");
    AUTO(system_close) struct system system = SYSTEM_CLOSED;
    AUTO(firmware_change_free) struct firmware_change *change = NULL;
    struct volume *boot;
    struct board board;
    TRY(board_detect(&call->settings, &board, &call->notes));
    TRY(system_open_firmware(from, (order || update) && !call->settings.dry_run, &system, &boot));
    board.boot_bus = system.medium.drive.bus;
    if (order || update) {
        TRY(firmware_prepare_order(&board, order, update, boot, &change));
        json_set_bool(call->result, "staged", false);
        if (order && !starts_with(order, "0x"))
            migration_note_order(&call->settings, order, &call->notes);
        plan_begin(call);
    }
    show_board_and_firmware(&board, boot, call->result);
    return change ? make_change(call, change, &system) : 0;
}

static const struct option_spec options[] = {
    {"order", "LIST", "try these in turn: usb,nvme,sd", 0},
    {"update-firmware", NULL, "take the newest bootloader that is installed", 0},
    {"from", "DISK", "stage on this disk, not on the mounted one", 0},
    {0},
};

const struct command command_boot = {.name = "boot",
                                     .operands = "",
                                     .summary = "show or set the boot order",
                                     .options = options,
                                     .run = run_boot};
