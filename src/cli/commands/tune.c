#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/board/tuning.h"
#include "bootshift/commands/boot_files.h"
#include "bootshift/system/fallback.h"
#include "cli/output.h"

#include <stdlib.h>

struct scene {
    struct board board;
    struct drives drives;
    struct system system;
    struct volumes *volumes;
    char *named_drive; /* --drive, as a kernel name */
};

static void scene_close(struct scene *scene)
{
    drives_free(&scene->drives);
    system_close(&scene->system);
    free(scene->named_drive);
}

static bool concerns(const struct scene *scene, const struct tuning *tuning, const struct drive *drive)
{
    return drive->bus == tuning->bus && (!scene->named_drive || streq(scene->named_drive, drive->name));
}

static struct tuning_subject subject_for(const struct scene *scene, const struct drive *drive)
{
    struct tuning_subject subject = {.board = &scene->board,
                                     .chain = &scene->system.chain,
                                     .volumes = scene->volumes,
                                     .drive = drive,
                                     .allowed = scene->board.allowed};
    if (drive)
        link_describe(drive, &subject.link);
    return subject;
}

/* What the files ask for, beside what the link does. */
static void show_state(struct invocation *call, const struct tuning *tuning,
                       const struct tuning_subject *subject, struct libscols_table *grid, json_object *list)
{
    int is_set = tuning->is_set(subject);
    bool active = subject->drive && tuning->is_active(&subject->link);
    json_object *entry = json_set_object(list, NULL);
    json_set_string(entry, "name", tuning->name);
    json_set_string(entry, "drive", subject->drive ? subject->drive->name : NULL);
    json_set_bool(entry, "available", is_set >= 0);
    json_set_bool(entry, "set", is_set > 0);
    json_set_bool(entry, "active", active);
    grid_add(grid, (const char *const[]){tuning->name, subject->drive ? subject->drive->name : "-",
                                         is_set < 0 ? "-"
                                         : is_set   ? "on"
                                                    : "off",
                                         active ? "yes" : "no", tuning->summary});
    if (is_set < 0)
        note_add(&call->notes, NOTE_INFO, "tuning-unavailable", "%s: %s.", tuning->name, error_last()->cause);
    if (is_set > 0 && !active && subject->drive)
        note_set_remedy(note_add(&call->notes, NOTE_WARNING, "tuning-inactive",
                                 "%s is set, but not in effect on %s (%s).", tuning->name,
                                 subject->drive->name, link_summary(&subject->link).text),
                        "Reboot. If you have, %s.", tuning->if_inactive);
}

static int show_states(struct invocation *call, const struct scene *scene, const struct tuning *only)
{
    json_object *list = json_set_array(call->result, "tunings");
    struct libscols_table *grid =
        grid_new((const char *const[]){"NAME", "DRIVE", "SET", "IN EFFECT", "", NULL});
    for (const struct tuning *const *tuning = tunings; *tuning; tuning++) {
        size_t rows = json_length(list);
        if ((only && only != *tuning) || !tuning_suits(*tuning, &scene->board))
            continue;
        FOR_EACH (drive, &scene->drives)
            if (concerns(scene, *tuning, drive)) {
                struct tuning_subject subject = subject_for(scene, drive);
                show_state(call, *tuning, &subject, grid, list);
            }
        struct tuning_subject without_drive = subject_for(scene, NULL);
        if (rows == json_length(list) && (*tuning)->bus != BUS_USB)
            show_state(call, *tuning, &without_drive, grid, list);
    }
    grid_say(&grid);
    if (!json_length(list))
        say("There is nothing to tune: no USB drive is attached.");
    return 0;
}

static int pick_subject(const struct scene *scene, const struct tuning *tuning, struct tuning_subject *out)
{
    *out = subject_for(scene, NULL);
    FOR_EACH (drive, &scene->drives) {
        struct tuning_subject other = subject_for(scene, drive);
        if (!concerns(scene, tuning, drive))
            continue;
        if (out->drive && !streq(out->link.bridge, other.link.bridge))
            return with_remedy(
                refuse("%s and %s are behind different USB bridges", out->drive->name, drive->name),
                "Name one with --drive.");
        *out = other;
    }
    if (tuning->bus == BUS_USB && !*out->link.bridge)
        return with_remedy(refuse("%s is a setting for one USB bridge, and %s%s", tuning->name,
                                  scene->named_drive ? scene->named_drive : "no USB drive is attached",
                                  scene->named_drive ? " is not an attached USB drive" : ""),
                           "'bootshift status' lists the drives.");
    return 0;
}

/* In root-only mode the card's loader files count, and the drive's root. */
static int check_disk_counts(const char *from, const struct boot_chain *chain, const struct tuning *tuning)
{
    if (from && !tuning->is_in_root && chain->kernel_is_elsewhere)
        return with_remedy(
            refuse("%s boots through another disk, so no loader reads its own boot files", from),
            "Name that disk with --from.");
    if (from && tuning->is_in_root && chain_starts_moved_root(chain))
        return with_remedy(refuse("%s starts the root on a drive, not its own", from),
                           "Name that drive with --from.");
    return 0;
}

static int change(struct invocation *call, struct scene *scene, const struct tuning *tuning, bool on)
{
    AUTO(edits_free) struct edits edits = {0};
    struct tuning_subject subject;
    TRY(check_disk_counts(option_value(call, "from"), &scene->system.chain, tuning));
    TRY(pick_subject(scene, tuning, &subject));
    json_set_string(call->result, "name", tuning->name);
    json_set_bool(call->result, "set", on);
    json_set_bool(call->result, "changed", false);
    json_object *files = json_set_array(call->result, "files");
    if (TRY(tuning->is_set(&subject)) == on) {
        say("%s is %s already.", tuning->name, on ? "on" : "off");
        return 0;
    }
    TRY(tuning->plan(&subject, on, &edits));
    plan_begin(call);
    FOR_EACH (edit, &edits) {
        say_folded("", "%s: %s", edit->path, edit->description);
        json_set_string(files, NULL, edit->path);
    }
    if (on)
        note_add(&call->notes, NOTE_WARNING, "tuning-risk", "%s", tuning->risk);
    show_notes(call);
    if (call->settings.dry_run)
        return 0;
    TRY(confirm("Change these files?"));
    call->state = "Each file is either as it was or wholly changed. Run the same command again.";
    TRY(edits_apply(&edits, system_begin_writing(&scene->system)));
    TRY(system_flush(&scene->system));
    json_set_bool(call->result, "changed", true);
    say_folded("", "Done. Reboot; then 'sudo bootshift tune' checks it against the real link.");
    return 0;
}

static int run_tune(struct invocation *call)
{
    const char *name = call->operands.count > 0 ? call->operands.items[0] : NULL;
    const char *state = call->operands.count > 1 ? call->operands.items[1] : NULL;
    const char *drive = option_value(call, "drive");
    const struct tuning *tuning = tuning_find(name);
    if (name && !tuning)
        return bad_usage("'%s' is not one of pcie-gen2, pcie-gen3, no-uas, trim", name);
    if (state && !streq(state, "on") && !streq(state, "off"))
        return bad_usage("%s is turned on or off, not '%s'", name, state);

    AUTO(scene_close) struct scene scene = {.system = SYSTEM_CLOSED};
    AUTO_FREE char *node = drive ? realpath(drive, NULL) : NULL;
    scene.named_drive = drive ? xstrdup(path_name(node ? node : drive)) : NULL;
    TRY(board_detect(&call->settings, &scene.board, &call->notes));
    if (tuning && !tuning_suits(tuning, &scene.board))
        return with_remedy(refuse("%s is not a setting of this board (%s)", name, scene.board.model),
                           "'bootshift tune' lists those that are.");
    drives_list(&scene.drives);
    TRY(system_open_chain(option_value(call, "from"), state && !call->settings.dry_run, &scene.system,
                          &scene.volumes));
    return tuning && state ? change(call, &scene, tuning, streq(state, "on"))
                           : show_states(call, &scene, tuning);
}

static const struct option_spec options[] = {
    {"drive", "NAME", "which USB drive, where there are several", 0},
    {"from", "DISK", "edit this disk's system, not the running one", 0},
    {0},
};

const struct command command_tune = {
    .name = "tune",
    .operands = "[NAME [on|off]]",
    .summary = "show or set pcie-gen2, pcie-gen3, no-uas and trim",
    .most_operands = 2,
    .options = options,
    .run = run_tune,
};
