#include "bootshift/commands/wipe.h"
#include "bootshift/base/error.h"
#include "bootshift/fs/damage.h"
#include "bootshift/migration/other_commands.h"
#include "cli/clone_view.h"
#include "cli/output.h"
#include "cli/share_view.h"

static void show_plan(const struct invocation *call, const struct wipe *wipe)
{
    json_object *result = call->result;
    AUTO_FREE char *disk = medium_describe(&wipe->disk);
    AUTO_FREE char *found =
        wipe->table.kind == TABLE_NONE ? xstrdup("no partition table") : table_describe(&wipe->table);
    AUTO_FREE char *content = damage_describe(&wipe->disk, &wipe->table, found);
    AUTO(strings_free) struct strings types = {0};
    medium_json(result, "disk", &wipe->disk);
    json_object *signatures = json_set_array(result, "signatures");
    FOR_EACH (saved, &wipe->backup) {
        json_object *entry = json_set_object(signatures, NULL);
        json_set_string(entry, "type", saved->where.type);
        json_set_number(entry, "offset", saved->where.offset);
        json_set_number(entry, "size", saved->where.size);
        if (!strings_contain(&types, saved->where.type))
            strings_add(&types, saved->where.type);
    }
    AUTO_FREE char *names = strings_join(&types, ", ");
    plan_begin(call);
    say_folded("Disk:    ", "%s", disk);
    say_folded("Holds:   ", "%s", content);
    if (wipe->disk.fence.is_up && !wipe->restores)
        share_show(&wipe->table, true, result);
    if (wipe->discards && wipe->disk.fence.is_up) {
        say_folded("Plan:    ", "discard the system's own partitions. This cannot be undone.");
    } else if (wipe->discards) {
        say_folded(
            "Plan:    ",
            "discard the whole drive, any boot loader and factory data included. This cannot be undone.");
    } else if (wipe->backup.count) {
        say_folded("Plan:    ", "%s %zu signature%s (%s), and touch nothing else",
                   wipe->restores ? "put back" : "erase", wipe->backup.count,
                   wipe->backup.count == 1 ? "" : "s", names);
        say_folded("Backup:  ", "%s", wipe->backup_path);
    }
}

static void show_outcome(const struct wipe *wipe)
{
    AUTO_FREE char *content = table_describe(&wipe->table);
    if (wipe->restores)
        say_folded("", "Restored %s%s%s.", wipe->disk.path, wipe->table.count ? ": " : "",
                   wipe->table.count ? content : "");
    else if (wipe->disk.fence.is_up)
        say_folded("", "The system is gone from %s. Its partitions stay in the table, empty. %s",
                   wipe->disk.path, "To erase the kept ones too, add --all.");
    else
        say_folded("", "%s is blank: probing it again finds no table and no signature.", wipe->disk.path);
    if (!wipe->restores && !wipe->discards)
        say("To undo: bootshift wipe %s --restore %s", wipe->disk.path, wipe->backup_path);
}

static int ask_and_wipe(struct invocation *call, struct wipe *wipe)
{
    wipe->state_dir = call->settings.state_dir;
    wipe->disk_name = call->operands.items[0];
    wipe->restores = option_given(call, "restore");
    wipe->discards = option_given(call, "discard");
    wipe->takes_all = option_given(call, "all");
    wipe->backup_name = option_value(call, wipe->restores ? "restore" : "backup");
    if (wipe->restores + wipe->discards + option_given(call, "backup") > 1)
        return bad_usage("give only one of --backup, --restore and --discard; no backup can undo a discard");
    TRY(wipe_prepare(wipe));
    if (!wipe->restores) {
        TRY(migration_check_unneeded(&call->settings, &wipe->disk, &wipe->table, NULL));
        TRY(migration_check_files(&call->settings, &wipe->disk, &wipe->table, !wipe->discards));
        migration_note_erasure(&call->settings, &wipe->disk, &wipe->table, &call->notes);
    }
    show_plan(call, wipe);
    show_notes(call);
    if (!wipe->discards && !wipe->backup.count) {
        say_folded("", "%s",
                   wipe->holds_unfinished_copy
                       ? "It holds a copy that was cut short, and so no table to remove. Nothing boots from "
                         "it; clone onto it again, or use --discard."
                   : wipe->disk.fence.is_up
                       ? "The system is gone already. To erase the kept partitions too, add --all."
                       : "It is blank already.");
        return 0;
    }
    if (call->settings.dry_run)
        return 0;
    AUTO_FREE char *question =
        xformat(wipe->restores           ? "Restore %s?"
                : wipe->disk.fence.is_up ? "Remove the system from %s, and keep the rest?"
                : wipe->discards         ? "Destroy everything on %s for good?"
                                         : "Wipe %s?",
                wipe->disk.path);
    TRY(confirm(question));
    TRY(wipe_run(wipe));
    show_outcome(wipe);
    if (!wipe->restores && migration_forget_erased(&call->settings, &wipe->table, &call->notes) < 0)
        note_add(&call->notes, NOTE_WARNING, "bad-record", "The login message still speaks of its files: %s.",
                 error_last()->cause);
    return 0;
}

static int run_wipe(struct invocation *call)
{
    AUTO(wipe_free) struct wipe *wipe = wipe_new();
    int status = ask_and_wipe(call, wipe);
    json_set_string(call->result, "backup", wipe->backup_is_saved ? wipe->backup_path : NULL);
    call->state =
        !has_written() ? "The disk is unchanged."
        : wipe->discards
            ? "The disk is partly discarded. Run the same command again."
            : "The work is partly done, and the backup is good. Run the same command again, or --restore.";
    return status;
}

const struct command command_wipe = {
    .name = "wipe",
    .operands = "DISK",
    .summary = "remove a disk's table and signatures, reversibly",
    .fewest_operands = 1,
    .most_operands = 1,
    .options =
        (const struct option_spec[]){
            {"backup", "FILE", "save what is overwritten here, not in the state directory", 0},
            {"restore", "FILE", "put back what that wipe removed", 0},
            {"all", NULL, "also the partitions that 'migrate --beside' kept", 0},
            {"discard", NULL, "also trim the whole drive; cannot be undone", 0},
            {0},
        },
    .run = run_wipe,
};
