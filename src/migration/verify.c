#include "bootshift/migration/verify.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/catch_up.h"
#include "bootshift/migration/explain.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/start.h"
#include "bootshift/migration/stranded.h"
#include "migration/good_boot.h"
#include "migration/services.h"

#include <time.h>
#include <unistd.h>

#define GOOD_NEWS_SECONDS (7 * 24 * 3600)

static int place(const char *mount_point, struct placement *out)
{
    if (!TRY(drive_of_mount(mount_point, &out->from)))
        return 0;
    out->mount_point = mount_point;
    drive_describe(out->from.disk, &out->drive);
    return 1;
}

static bool is_card(const struct drive *drive)
{
    return drive->bus == BUS_SD || drive->bus == BUS_EMMC;
}

static bool boot_belongs_on_card(const struct running_system *system)
{
    if (system->side == SIDE_DRIVE)
        return system->record.state.strategy.root_only;
    struct board board;
    struct boot_choice choice;
    const struct boot_target target = {&system->root.drive, system->root.drive.sector_size, TABLE_MBR};
    return sys_exists(ROOT_ONLY_PATH) ||
           (board_detect(system->settings, &board, NULL) >= 0 && !board.is_generic &&
            board_choose_mode(&board, &target, BOOT_MODE_AUTO, &choice) >= 0 &&
            choice.mode == BOOT_MODE_ROOT_ONLY);
}

static void judge_boot(const struct running_system *system, bool root_is_on_card, struct notes *notes)
{
    const struct placement *root = &system->root, *boot = &system->boot;
    if (!boot->mount_point)
        return;
    bool is_split = !streq(root->from.disk, boot->from.disk);
    bool should_be_split = !root_is_on_card && boot_belongs_on_card(system);
    if (is_split && !should_be_split)
        note_set_remedy(
            note_add(notes, NOTE_FAULT, "boot-on-other-disk",
                     "/ is on /dev/%s, but %s is on /dev/%s, another disk. Kernel upgrades may not "
                     "reach the disk that the board starts from.",
                     root->from.device, boot->mount_point, boot->from.device),
            "Correct the line for %s in /etc/fstab, or detach /dev/%s, and reboot.", boot->mount_point,
            boot->from.disk);
    else if (!is_split && should_be_split && system->side == SIDE_DRIVE && !sys_exists("/media/mmcboot/boot"))
        note_add(
            notes, NOTE_FAULT, "boot-not-on-card",
            reword_boot(
                "The board starts the card's kernel, but %s is on /dev/%s, so upgrades do not reach it."),
            boot->mount_point, boot->from.device);
}

static bool root_is_on_card(const struct running_system *system)
{
    return system->side == SIDE_CARD || (system->side == SIDE_NEITHER && is_card(&system->root.drive));
}

int verify_running(struct running_system *system, struct notes *notes)
{
    if (!TRY(place(running_mount_point(), &system->root)))
        return fail("the list of mounts has no root");
    for (const char *const *usual = ARGV(BOOT_MOUNT_POINTS); *usual; usual++)
        if (place(*usual, &system->boot) > 0)
            break;
    int found = running_record(system->settings, &system->record);
    if (found < 0)
        note_add(notes, NOTE_WARNING, "bad-record", "The migration's record cannot be read: %s.",
                 error_last()->cause);
    if (found > 0)
        system->side = running_side(&system->record);
    if (system->side)
        record_name_disks(&system->record);
    judge_boot(system, root_is_on_card(system), notes);
    return 0;
}

void running_system_free(struct running_system *system)
{
    record_free(&system->record);
    strings_free(&system->failed_services);
}

void verify_services(struct running_system *system, struct notes *notes)
{
    if (system->side == SIDE_DRIVE)
        services_note_failed(&system->record, &system->failed_services, notes);
}

static void take_view(struct running_system *system, const struct pair *pair)
{
    record_copy(&pair->facts.record, &system->record);
    system->record.state = state_for(&pair->facts.record.state, system->side);
    system->knows_route = pair->facts.disks[system->side].medium != NULL;
    system->route = route_of(&pair->facts.world);
    enum access other = pair->facts.world.disks[other_side(system->side)].access;
    system->other_is_gone = system->knows_route && (other == ACCESS_ABSENT || other == ACCESS_NO_SYSTEM);
}

/* Unreadable is not absent, so a failure keeps the earlier account. */
static int refresh_stranded(struct pair *pair, struct notes *notes)
{
    int status = stranded_refresh(pair);
    if (status < 0)
        note_add(notes, NOTE_WARNING, "other-disk-unreadable", "The two disks could not be compared: %s.",
                 error_last()->cause);
    return status > 0;
}

static int save_on_running_disk(struct pair *pair)
{
    enum side side = pair->facts.world.running;
    pair->outcome.has_unsaved[side] = true;
    pair_make_writable(pair, side);
    pair_save_details(pair);
    return pair->outcome.has_unsaved[side] ? pair_fail(pair, "the record cannot be written") : 0;
}

int verify_dismiss(struct running_system *system, struct notes *notes)
{
    AUTO(pair_free) struct pair *pair = pair_new(system->settings, notes);
    if (system->side == SIDE_NEITHER)
        return refuse("this system has no migration on record, so there is nothing to dismiss");
    TRY(require_root("dismiss the warning"));
    TRY(pair_open_record(pair, &system->record));
    refresh_stranded(pair, notes);
    pair->facts.record.stranded.dismissed = pair->facts.record.stranded.digest;
    take_view(system, pair);
    if (system->settings->dry_run)
        return 0;
    TRY(save_on_running_disk(pair));
    TRY(pair_close(pair));
    if (system->side == SIDE_DRIVE && running_under_systemd() && sysroot_forbids("reset a unit") == 0 &&
        RUN("systemctl", "reset-failed", "bootshift-first-boot.service") < 0)
        progress_detail("%s", error_last()->cause);
    return 0;
}

int verify_observe(struct running_system *system, bool measures)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(system->settings, &unused);
    if (system->side == SIDE_NEITHER || geteuid() != 0)
        return 0;
    TRY(pair_open_record(pair, &system->record));
    /* What the owner has given up is looked at again by each boot, and by whatever would overwrite it. */
    const struct stranded *stranded = &pair->facts.record.stranded;
    if (!stranded->count || stranded->dismissed != stranded->digest)
        refresh_stranded(pair, &unused);
    take_view(system, pair);
    AUTO(catch_up_release) struct catch_up catch_up = {.pair = pair};
    system->knows_bytes_due = measures && pair->facts.record.state.behind &&
                              pair->facts.disks[SIDE_CARD].chain.has_system &&
                              pair->facts.disks[SIDE_DRIVE].chain.has_system &&
                              catch_up_choose_target(pair, &catch_up.target) == 0 &&
                              catch_up_measure(&catch_up, &system->bytes_due) >= 0;
    return 0;
}

/* Good news is told for a week. */
static int retire_message(struct pair *pair)
{
    const struct record *record = &pair->facts.record;
    struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    if (record->state.goal != GOAL_DRIVE || !record->state.settled ||
        record_has_stranded(record, SIDE_DRIVE) ||
        time(NULL) < record->disks[SIDE_DRIVE].instant + GOOD_NEWS_SECONDS ||
        !system_has(&drive->chain, MESSAGE_PATH))
        return 0;
    pair_make_writable(pair, SIDE_DRIVE);
    return drive->is_writable ? system_disk_change(drive, EDIT_REMOVE, MESSAGE_PATH, NULL) : 0;
}

/* The other disk may be gone or broken, which must not stop this one's business. */
static int judge_run(struct pair *pair, enum side side, struct notes *notes)
{
    const struct state *state = &pair->facts.record.state;
    if (side == SIDE_DRIVE && state_phase(state) == PHASE_DRIVE && !state->settled)
        return pair_fail(
            pair, reword("the card cannot be written, and the board would go on starting its old system"));
    if (pair->facts.world.disks[side].is_failing)
        return pair_fail(pair, "");
    if (pair->outcome.has_failure)
        note_add(notes, NOTE_WARNING, "other-disk-unreadable", "Not everything could be done: %s.",
                 pair->outcome.failure.cause);
    return 0;
}

static void measure_new_root(const struct running_system *system, const struct board *board,
                             struct notes *notes)
{
    AUTO_FREE char *directory = sys_path(DEFAULT_STATE_DIR);
    if (comparison_after_boot(board, system->settings->state_dir, directory, notes) < 0)
        note_add(notes, NOTE_WARNING, "no-benchmark", "The new root was not measured: %s.",
                 error_last()->cause);
}

int verify_settle(struct running_system *system, enum event event, struct notes *notes)
{
    AUTO(pair_free) struct pair *pair = pair_new(system->settings, notes);
    if (system->settings->dry_run)
        return 0;
    bool boot_is_good = !notes_first(notes, NOTE_FAULT);
    /* First of all, so that nothing that fails below can send a healthy board back to its card. */
    if (event == EVENT_BOOT && boot_is_good && system->side != SIDE_CARD && geteuid() == 0 &&
        good_boot_declare(system->side ? &system->record : NULL) < 0)
        progress_detail("%s", error_last()->cause);
    if (system->side == SIDE_NEITHER)
        return 0;
    TRY(require_root("settle a migration"));
    TRY(pair_open_record(pair, &system->record));
    if (!pair->facts.disks[system->side].chain.has_system)
        return pair_fail(pair, "the running system's own disk cannot be opened");
    pair->facts.world.boot_is_good = boot_is_good;
    pair_run(pair, event);
    take_view(system, pair);
    system->should_reboot = pair->outcome.decision.should_reboot;
    bool had_work = pair->facts.disks[SIDE_DRIVE].is_writable;
    TRY(judge_run(pair, system->side, notes));
    if (event == EVENT_BOOT && refresh_stranded(pair, notes)) {
        take_view(system, pair);
        TRY(save_on_running_disk(pair));
    }
    /* The two drives of a move stay a pair for as long as the old one holds something of its own. */
    if (event == EVENT_BOOT && !record_has_stranded(&pair->facts.record, system->side))
        TRY(start_hand_over(pair));
    bool has_arrived = event == EVENT_BOOT && pair->facts.world.running == SIDE_DRIVE &&
                       pair->facts.record.state.goal == GOAL_DRIVE;
    if (has_arrived)
        TRY(retire_message(pair));
    if (has_arrived && pair->facts.record.order_is_set && pair->facts.disks[SIDE_CARD].chain.has_system &&
        had_work) {
        pair_make_writable(pair, SIDE_CARD);
        if (pair->facts.disks[SIDE_CARD].is_writable &&
            firmware_tidy(&pair->facts.board, system_disk_boot(&pair->facts.disks[SIDE_CARD])) < 0)
            note_add(notes, NOTE_WARNING, "other-disk-unreadable",
                     reword_boot("The flashed update stays on the card: %s."), error_last()->cause);
    }
    TRY(pair_close(pair));
    if (has_arrived)
        measure_new_root(system, &pair->facts.board, notes);
    return 0;
}

bool verify_awaits_reboot(const struct running_system *system)
{
    const struct state *state = &system->record.state;
    return system->side == SIDE_CARD && state->goal == GOAL_TRIAL && state->settled;
}

bool verify_lacks_loader(const struct running_system *system)
{
    return system->side == SIDE_DRIVE && system->other_is_gone && system->record.state.strategy.root_only &&
           !*system->record.boot_disk.id;
}

void verify_judge_loader(const struct running_system *system, struct notes *notes)
{
    if (verify_lacks_loader(system))
        note_set_remedy(
            note_add(notes, NOTE_WARNING, "card-missing",
                     reword_boot("The card holds this system's loader and kernel, and is gone or erased.")),
            "Put it back before you reboot. 'sudo bootshift wipe --restore' undoes a wipe.");
}

void verify_summarise(const struct running_system *system, struct text *out)
{
    const struct record *record = &system->record;
    AUTO(text_free) struct text words = {0};
    bool has_arrived = state_phase(&record->state) == PHASE_DRIVE && !record->state.behind;
    const char *warning = explain_record(record, system->side, &words);
    if (warning && system->side == SIDE_CARD && has_arrived)
        text_format(
            out,
            reword(
                "The drive did not start, so the board is running from its old card, with the data of %s."),
            format_instant(record->parted).text);
    else if (warning)
        text_format(out, "This system runs from the %s. %s", side_title(system->side),
                    record->state.behind ? "A catch-up is due." : "See the warning below.");
    else if (has_arrived && system->other_is_gone)
        text_format(out, reword("This system runs from the drive, copied at %s."),
                    format_instant(record->snapshot_time).text);
    else
        text_add_string(out, words.data);
    if (!warning && has_arrived && !record->state.strategy.root_only)
        text_add_string(out, " 'sudo bootshift finish' ends the move.");
}

void verify_judge(const struct running_system *system, struct notes *notes)
{
    const struct state *state = &system->record.state;
    bool card_is_wanted =
        system->side == SIDE_CARD && state_phase(state) == PHASE_CARD && state->goal != GOAL_GIVEN_UP;
    if (root_is_on_card(system) && !card_is_wanted)
        note_add(notes, NOTE_FAULT, "root-on-card", "/ is still on the %s (/dev/%s).",
                 system->side ? side_title(SIDE_CARD) : old_disk_noun(system->root.drive.bus, false),
                 system->root.from.device);
    if (system->side != SIDE_NEITHER)
        explain_warning(&system->record, system->side, system->side == SIDE_DRIVE ? NOTE_FAULT : NOTE_WARNING,
                        notes);
    verify_judge_loader(system, notes);
    if (system->side == SIDE_DRIVE && state_phase(state) == PHASE_DRIVE && state->settled &&
        system->knows_route && system->route.side == SIDE_CARD) {
        AUTO_FREE char *next = explain_route(system->route);
        note_set_remedy(note_add(notes, NOTE_FAULT, "next-boot-is-old",
                                 "The next boot starts %s. That holds older data.", next),
                        state->strategy.needs_manual_step ? reword("Take the card out.")
                                                          : "Run: sudo bootshift switch /dev/%s",
                        system->root.from.disk);
    }
}

void verify_json(const struct running_system *system, json_object *result)
{
    if (system->side == SIDE_NEITHER)
        return;
    json_object *object = json_set_object(result, "migration");
    bool will_start = system->knows_route && !verify_lacks_loader(system);
    AUTO_FREE char *why = will_start ? explain_route(system->route) : NULL;
    record_summary(&system->record, system->side, object);
    json_set_string(object, "running_from", side_name(system->side));
    if (system->knows_route)
        json_set_bool(object, "other_disk_present", !system->other_is_gone);
    else
        json_set_string(object, "other_disk_present", NULL);
    json_set_string(object, "next_boot",
                    will_start && system->route.side ? side_name(system->route.side) : NULL);
    json_set_string(object, "next_boot_reason", why);
    json_set_strings(object, "failed_services", &system->failed_services);
    if (system->knows_bytes_due)
        json_set_number(object, "catch_up_bytes", system->bytes_due);
    else
        json_set_string(object, "catch_up_bytes", NULL);
}
