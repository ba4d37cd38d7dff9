#include "bootshift/base/disk_names.h"
#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/boot_files.h"
#include "bootshift/commands/verify_disk.h"
#include "bootshift/disk/attached.h"
#include "bootshift/migration/bug_report.h"
#include "bootshift/migration/record.h"
#include "bootshift/probe/capture.h"
#include "bootshift/probe/kernel_log.h"
#include "bootshift/probe/link.h"
#include "cli/backup_view.h"
#include "cli/firmware.h"
#include "cli/health_view.h"
#include "cli/migration_status.h"
#include "cli/output.h"

#include <string.h>

/* The first of these that is mounted. Leaves `out` empty if that is not on a disk. */
static void show_mount(json_object *result, const char *key, const char *lead,
                       const char *const *mount_points, struct mounted_from *out)
{
    int found = 0;
    for (; *mount_points && !(found = drive_of_mount(*mount_points, out)); mount_points++)
        continue;
    struct drive drive;
    if (found <= 0 || !drive_describe(out->disk, &drive)) {
        *out = (struct mounted_from){0};
        json_set_string(result, key, NULL);
        say_folded(lead, "%s", found < 0 ? error_last()->cause : "unknown");
        return;
    }
    json_object *entry = json_set_object(result, key);
    json_set_string(entry, "mount_point", *mount_points);
    json_set_string(entry, "device", out->device);
    json_set_string(entry, "disk", out->disk);
    json_set_string(entry, "bus", bus_name(drive.bus));
    say_folded(lead, "%s (%s), at %s", out->device, bus_title(drive.bus), *mount_points);
}

static void set_if_known(json_object *parent, const char *key, unsigned value)
{
    if (value)
        json_set_number(parent, key, value);
    else
        json_set_string(parent, key, NULL);
}

/* The model is what gives way, so that the table fits. */
static int room_for_models(const struct drives *drives)
{
    size_t others = 0;
    FOR_EACH (drive, drives) {
        struct link link;
        link_describe(drive, &link);
        others = (size_t)max_u64(others,
                                 strlen("nvme0n1  447.1 GiB      TRIM") + strlen(link_summary(&link).text));
    }
    return output_width() > others + 12 ? (int)(output_width() - others) : 12;
}

static json_object *show_drive(const struct drive *drive, int model_room, struct libscols_table *grid,
                               json_object *list)
{
    struct link link;
    link_describe(drive, &link);
    AUTO_FREE char *model = xformat("%.*s", model_room, drive->model);
    grid_add(grid, (const char *const[]){drive->name, format_size(drive->size).text, model,
                                         link_summary(&link).text, link.trim ? "yes" : "no"});
    json_object *entry = json_set_object(list, NULL);
    json_set_string(entry, "name", drive->name);
    json_set_string(entry, "model", drive->model);
    json_set_number(entry, "size", drive->size);
    json_set_number(entry, "sector_size", drive->sector_size);
    json_set_string(entry, "bus", bus_name(drive->bus));
    json_set_string(entry, "driver", *link.driver ? link.driver : NULL);
    json_set_string(entry, "bridge", *link.bridge ? link.bridge : NULL);
    set_if_known(entry, "usb_mbps", link.usb_mbps);
    set_if_known(entry, "pcie_generation", link.pcie_generation);
    set_if_known(entry, "pcie_lanes", link.pcie_lanes);
    json_set_bool(entry, "trim", link.trim);
    return entry;
}

/* As `migrate` would judge it. */
static int check_candidate(struct invocation *call, const struct board *board, const struct drive *drive,
                           struct volume *boot, json_object *entry, struct strings *lines)
{
    struct boot_target target = {drive, drive->sector_size,
                                 drive->size / drive->sector_size > UINT32_MAX ? TABLE_GPT : TABLE_MBR};
    struct boot_choice choice;
    TRY(board_choose_mode(board, &target, BOOT_MODE_AUTO, &choice));
    board_check_target(board, drive, choice.mode, boot, &call->notes);
    json_set_string(entry, "mode", boot_mode_name(choice.mode));
    json_set_string(entry, "mode_reason", choice.reason);
    strings_format(lines, "%s takes %s mode. %s", drive->name, boot_mode_name(choice.mode), choice.reason);
    return 0;
}

/* Until a migration's record says more: what a move from here would leave behind. */
static void name_present_disk(const char *name)
{
    struct drive drive;
    if (!*name || !drive_describe(name, &drive))
        return;
    const char *noun =
        drive.bus == BUS_SD || drive.bus == BUS_EMMC ? old_disk_noun(drive.bus, false) : "present disk";
    disk_names_set(noun, noun);
}

/* The age of a clone of the running disk. */
static void show_spare(const struct drive *drive, const struct lineage *running, json_object *entry,
                       struct strings *lines)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO(lineage_free) struct lineage by_ids = {0};
    AUTO_FREE char *node = sys_device(drive->name);
    /* From its IDs alone, so that no stranger is mounted. */
    if (running->count && attached_table(drive->name, table) && !streq(table->id, running->items[0].disk))
        lineage_of_original(table, &by_ids);
    bool is_kin = by_ids.count && lineage_pair(running, &by_ids, NULL) == KINSHIP_SAME_SYSTEM;
    int64_t instant = is_kin ? spare_instant(node) : 0;
    json_set_string(entry, "cloned", instant ? format_instant(instant).text : NULL);
    if (instant)
        strings_format(lines, "%s was last cloned or updated with the data of %s.", drive->name,
                       format_instant(instant).text);
}

static int show_drives(struct invocation *call, const struct board *board, const char *root_disk,
                       struct volume *boot)
{
    AUTO(drives_free) struct drives all = {0};
    AUTO(drives_free) struct drives shown = {0};
    AUTO(strings_free) struct strings lines = {0};
    json_object *list = json_set_array(call->result, "drives");
    struct libscols_table *grid =
        grid_new((const char *const[]){"DRIVE", ">SIZE", "MODEL", "LINK", "TRIM", NULL});
    int status = 0;
    AUTO(lineage_free) struct lineage running = {0};
    disk_lineage(root_disk, &running);
    AUTO(strings_free) struct strings log = {0};
    bool has_log = kernel_log_read(&log);
    drives_list(&all);
    int model_room = room_for_models(&all);
    FOR_EACH (drive, &all) {
        if (drive->bus == BUS_OTHER && starts_with(drive->name, "loop") && !streq(drive->name, root_disk))
            continue;
        *LIST_APPEND(&shown) = *drive;
        json_object *entry = show_drive(drive, model_room, grid, list);
        health_show(call, drive, has_log ? &log : NULL, entry, &lines);
        if (!streq(drive->name, root_disk))
            disk_note_damage(drive->name, &call->notes);
        show_spare(drive, &running, entry, &lines);
        if (status == 0 && drive->sector_size && drive->bus >= BUS_USB)
            status = check_candidate(call, board, drive, boot, entry, &lines);
    }
    say("%s", "");
    grid_say(&grid);
    say("%s", "");
    FOR_EACH (line, &lines)
        say_folded("", "%s", *line);
    system_check_duplicates(&shown, &call->notes);
    return status;
}

static int capture(struct invocation *call, const struct board *board, const char *path)
{
    AUTO(text_free) struct text facts = {0};
    AUTO_FREE char *facts_path = firmware_capture(board, &facts);
    if (call->settings.dry_run)
        return 0;
    AUTO(captured_files_free) struct captured_files files = {0};
    if (facts_path)
        text_add(captured_file_add(&files, facts_path), text_string(&facts), facts.size);
    bug_report_collect(&call->settings, &files, &call->notes);
    TRY(capture_save(path, option_given(call, "smart"), &files));
    json_set_string(call->result, "capture", path);
    say_folded("",
               "Saved in %s, without serial numbers. To replay it, unpack it and run 'bootshift status "
               "--sysroot DIR'.",
               path);
    return 0;
}

static int run_status(struct invocation *call)
{
    static const char *const root_points[] = {"/", NULL};
    static const char *const boot_points[] = {BOOT_MOUNT_POINTS, "/", NULL};
    AUTO(system_close) struct system system = SYSTEM_CLOSED;
    struct mounted_from root, kernel;
    struct volume *boot;
    struct board board;
    TRY(board_detect(&call->settings, &board, &call->notes));
    if (system_open_firmware(NULL, false, &system, &boot) < 0)
        boot = NULL;
    show_board_and_firmware(&board, boot, call->result);
    show_mount(call->result, "boot", "Boot files:  ", boot_points, &kernel);
    show_mount(call->result, "root", "Root:        ", root_points, &root);
    name_present_disk(kernel.disk);
    migration_status_show(call, root.disk);
    backups_show(call);
    TRY(show_drives(call, &board, root.disk, boot));
    board_check_machine(&board, &call->notes);
    /* What would stop a migration is no fault of the running system. */
    FOR_EACH (note, &call->notes)
        if (note->level == NOTE_FAULT)
            note->level = NOTE_WARNING;
    show_notes(call);
    return option_given(call, "capture") ? capture(call, &board, option_value(call, "capture")) : 0;
}

static const struct option_spec options[] = {
    {"smart", NULL, "also ask USB drives for their health; may reset some", 0},
    {"capture", "FILE", "save the facts for a bug report, as a .tar.gz", 0},
    {0},
};

const struct command command_status = {
    .name = "status",
    .operands = "",
    .summary = "show the board, its drives, and what holds them back",
    .options = options,
    .run = run_status,
};
