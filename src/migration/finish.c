#include "bootshift/migration/finish.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/explain.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/stranded.h"
#include "bootshift/system/mounts.h"
#include "migration/effects/units.h"

#include <stdlib.h>
#include <unistd.h>

void finish_release(struct finish *finish)
{
    sole_files_free(&finish->only_on_card);
    free(finish->mount_point);
    pair_free(&finish->pair);
}

static int require_good_boot(const struct pair *pair)
{
    const struct record *record = &pair->facts.record;
    const struct state *state = &record->state;
    if (state->strategy.is_appliance)
        return refuse("bootshift installs nothing on an appliance, so there is nothing to take off");
    if (state_phase(state) != PHASE_DRIVE || state->behind || pair->facts.world.running == SIDE_CARD)
        return with_remedy(refuse(state->goal == GOAL_TRIAL
                                      ? reword("the drive has not had its good boot yet")
                                      : reword("the board has not stayed on the drive")),
                           "'sudo bootshift status' says how the move stands.");
    if (!pair->facts.disks[SIDE_DRIVE].chain.has_system)
        return with_remedy(refuse(reword("the drive is not attached, or cannot be read")),
                           "Run this on the board itself.");
    if (!state->settled || record->boot_disk.id[0])
        return with_remedy(refuse(reword("the switch to the drive has not been completed")),
                           "'sudo bootshift verify --first-boot' completes it, or says what is in the way.");
    if (record->firmware_undo && !record->order_is_set && pair->facts.disks[SIDE_CARD].medium)
        return with_remedy(refuse("the new boot order has not been written yet"),
                           reword("Reboot once with the card in, and run this again."));
    return 0;
}

static enum card_use find_card_use(struct finish *finish)
{
    const struct pair *pair = finish->pair;
    const struct record *record = &pair->facts.record;
    const struct medium *card = pair->facts.disks[SIDE_CARD].medium;
    if (record->state.strategy.root_only || (card && record->disks[SIDE_DRIVE].needs_card_key))
        return CARD_NEEDED;
    if (!card)
        return CARD_GONE;
    finish->mount_point =
        chain_mount_from(&pair->facts.disks[SIDE_DRIVE].chain, pair->facts.disks[SIDE_CARD].table);
    bool is_in_its_place = card->drive.bus == record->disks[SIDE_CARD].bus;
    bool is_started =
        record->state.strategy.card_starts_drive || route_of(&pair->facts.world).side != SIDE_DRIVE;
    if (finish->mount_point)
        return is_started ? CARD_NEEDED : CARD_MOUNTED;
    return pair->facts.runs_here && is_in_its_place && is_started ? CARD_IN_USE : CARD_SPARE;
}

static int compare(struct finish *finish)
{
    struct pair *pair = finish->pair;
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    if (card->chain.has_system) {
        progress_step(reword("Looking for files that only the card holds"));
        TRY(stranded_list(pair, SIDE_CARD, false, &finish->only_on_card));
        finish->has_compared = !card->hides_journal;
    }
    if (card->medium && !finish->has_compared)
        note_add(pair->request.notes, NOTE_WARNING, "other-disk-unreadable",
                 reword("Not all of %s can be read, so it may hold more files that the drive lacks."),
                 card->medium->path);
    /* What is on record may be about a disk that is away, or one from before this migration. */
    if (!finish->has_compared || *pair->facts.record.stranded.earlier_disk)
        explain_warning(&pair->facts.record, SIDE_DRIVE, NOTE_WARNING, pair->request.notes);
    return 0;
}

int finish_prepare(struct finish *finish, const char *card)
{
    struct pair *pair = finish->pair;
    if (!TRY(pair_open(pair, card)))
        return 0;
    TRY(require_good_boot(pair));
    finish->card_use = find_card_use(finish);
    const struct boot_strategy *strategy = &pair->facts.record.state.strategy;
    if (finish->card_use <= CARD_SPARE && (strategy->card_starts_drive || strategy->needs_manual_step))
        note_add(pair->request.notes, NOTE_WARNING, "leave-card-out",
                 reword("Erase the card before it goes back into the board, which would start its old %s."),
                 strategy->card_starts_drive ? "kernel" : "system");
    /* The login message, which has said so until now, goes. */
    if (record_encrypts(&pair->facts.record))
        note_set_remedy(note_add(pair->request.notes, NOTE_WARNING, "plaintext-left",
                                 reword("Until you erase it, the card holds the old data UNENCRYPTED.")),
                        finish->card_use <= CARD_SPARE || finish->card_use == CARD_IN_USE
                            ? "Run 'bootshift wipe' on it, and then the shred command that it prints."
                            : "Since it has to stay, mount it and remove its private files with 'shred -u'.");
    TRY(compare(finish));
    return 1;
}

int finish_admit(const struct finish *finish)
{
    const struct pair *pair = finish->pair;
    if (finish->card_use != CARD_IN_USE)
        return 0;
    const char *path = pair->facts.disks[SIDE_CARD].medium->path;
    return with_remedy(refuse(pair->facts.record.state.strategy.card_starts_drive
                                  ? reword_boot("while the card is in, the board loads its kernel from "
                                                "there, and upgrades have to reach it")
                                  : reword("while the card is in, the board may start its old system")),
                       reword("The board can do without it. Shut down, take the card out, start the board "
                              "and run this again. If "
                              "it "
                              "cannot come out, erase it instead: sudo bootshift wipe %s"),
                       path);
}

static int remove_if_empty(const struct system_disk *disk, const char *directory)
{
    AUTO(strings_free) struct strings left = {0};
    AUTO_FREE char *real = NULL;
    if (!TRY(system_list(&disk->chain, directory, &left)) || left.count)
        return 0;
    /* A link or a mount point is the owner's, and stays. */
    TRY(system_disk_real_path(disk, directory, &real));
    rmdir(real);
    return 0;
}

/* The record goes last, so that a run which is cut short can be repeated. */
static int make_ordinary(const struct system_disk *drive)
{
    AUTO(strings_free) struct strings records = {0};
    TRY(units_remove(drive));
    TRY(system_disk_remove_tree(drive, DEFAULT_STATE_DIR "/copied-modules"));
    system_list_records(&records);
    STRINGS_ADD(&records, DEFAULT_STATE_DIR "/last-migration.json");
    FOR_EACH (path, &records)
        if (!streq(*path, RECORD_PATH))
            TRY(system_disk_change(drive, EDIT_REMOVE, *path, NULL));
    TRY(system_disk_change(drive, EDIT_REMOVE, RECORD_PATH, NULL));
    TRY(remove_if_empty(drive, "/etc/bootshift"));
    TRY(remove_if_empty(drive, DEFAULT_STATE_DIR));
    for (const char *const *directory = units_directories; *directory; directory++)
        TRY(remove_if_empty(drive, *directory));
    return 0;
}

int finish_run(struct finish *finish)
{
    struct pair *pair = finish->pair;
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    AUTO(text_free) struct text words = {0};
    AUTO_FREE char *third_copy = state_dir_record_path(pair->request.settings);
    /* This is the card's last chance to learn that the move has worked. */
    pair_run(pair, EVENT_REVIEW);
    pair_make_writable(pair, SIDE_DRIVE);
    if (!drive->is_writable)
        return pair_fail(pair, reword("the drive cannot be written"));
    if (finish->card_use == CARD_NEEDED) {
        if (!explain_record(&pair->facts.record, SIDE_DRIVE, &words))
            TRY(system_disk_change(drive, EDIT_REMOVE, MESSAGE_PATH, NULL));
        return pair_close(pair);
    }
    bool is_running = pair->facts.world.running == SIDE_DRIVE;
    TRY(make_ordinary(drive));
    TRY(pair_close(pair));
    if (third_copy && access(third_copy, F_OK) == 0)
        TRY(file_remove(third_copy));
    if (!is_running || !running_under_systemd() || sysroot_forbids("reload systemd") < 0)
        return 0;
    if (RUN("systemctl", "reset-failed", "bootshift-first-boot.service") < 0)
        progress_detail("%s", error_last()->cause);
    return RUN("systemctl", "daemon-reload");
}
