/* What a trial needs for its one boot: files on either disk, and the firmware's one-shot flag. */
#include "bootshift/migration/running.h"
#include "bootshift/system/fallback.h"
#include "migration/effects/kind.h"
#include "migration/effects/undo.h"
#include "migration/record/store.h"
#include "migration/trial/kinds.h"

static const struct trial_kind *kind_of(const struct pair *pair)
{
    return trial_kind(pair->facts.record.state.strategy.trial);
}

static enum presence check_files(struct pair *pair, enum side side, enum undo_part parts,
                                 trial_edits *find_edits)
{
    AUTO(edits_free) struct edits edits = {0};
    const struct system_disk *disk = side == SIDE_CARD ? pair_loader(pair) : &pair->facts.disks[side];
    bool is_made = find_edits && pair->facts.disks[SIDE_DRIVE].medium && find_edits(pair, &edits) >= 0 &&
                   edits_are_made(&edits, disk->volumes);
    if (undo_has(pair, side, parts))
        return is_made ? PRESENCE_PRESENT : PRESENCE_PARTIAL;
    return find_edits && !is_made ? PRESENCE_ABSENT : PRESENCE_MOOT;
}

static int make_files(struct pair *pair, enum side side, trial_edits *find_edits)
{
    AUTO(edits_free) struct edits edits = {0};
    if (find_edits)
        TRY(find_edits(pair, &edits));
    return undo_edit(pair, side, &edits);
}

static enum presence check_card_files(struct pair *pair)
{
    return check_files(pair, SIDE_CARD, PART_TRYBOOT, kind_of(pair)->card_edits);
}

static int make_card_files(struct pair *pair)
{
    return make_files(pair, SIDE_CARD, kind_of(pair)->card_edits);
}

static int remove_card_files(struct pair *pair)
{
    TRY(undo_revert(pair, SIDE_CARD, PART_TRYBOOT));
    /* While the card names the drive, its drivers and its mark are the redirection's to take away. */
    if (pair->facts.world.effects[EFFECT_REDIRECT] != PRESENCE_ABSENT || pair->facts.record.boot_disk.id[0])
        return 0;
    TRY(undo_revert(pair, SIDE_CARD, PART_DRIVERS));
    return system_disk_change(pair_loader(pair), EDIT_REMOVE, MOVED_TO_PATH, NULL);
}

static void describe_card_files(struct pair *pair, bool applies, struct strings *lines)
{
    AUTO_FREE char *files = strings_join(&pair->plan.card_files, ", ");
    if (applies && *files)
        strings_format(
            lines, reword_boot("bootshift will write %s on the card, for one boot of the new root."), files);
    else if (!applies && !pair->facts.is_new)
        undo_describe(pair, SIDE_CARD, PART_TRYBOOT, lines);
}

const struct effect_kind effect_card_trial_files = {"the trial's files on the card",
                                                    true,
                                                    check_card_files,
                                                    make_card_files,
                                                    remove_card_files,
                                                    describe_card_files};

static enum presence check_drive_files(struct pair *pair)
{
    if (!undo_has(pair, SIDE_DRIVE, PART_ALL) && chain_is_hidden(&pair->facts.disks[SIDE_DRIVE].chain))
        return PRESENCE_MOOT;
    return check_files(pair, SIDE_DRIVE, PART_ALL, kind_of(pair)->drive_edits);
}

static int make_drive_files(struct pair *pair)
{
    return make_files(pair, SIDE_DRIVE, kind_of(pair)->drive_edits);
}

static int remove_drive_files(struct pair *pair)
{
    return undo_revert(pair, SIDE_DRIVE, PART_ALL);
}

const struct effect_kind effect_drive_trial_files = {
    "the trial's files on the drive", true, check_drive_files, make_drive_files, remove_drive_files, NULL};

static void this_boot(char out[BOOT_ID_SIZE])
{
    running_boot_id(out);
    if (!*out)
        copy_string(out, BOOT_ID_SIZE, "unknown");
}

static enum presence check_armed_by_files(struct pair *pair)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    if (pair->facts.world.disks[SIDE_CARD].access < ACCESS_READ_ONLY)
        return PRESENCE_MOOT;
    if (chain_switches_early(&card->chain))
        return PRESENCE_PRESENT;
    return system_has(&card->chain, EARLY_SWITCH_PATH ".d") ? PRESENCE_PARTIAL : PRESENCE_ABSENT;
}

static int change_card(struct pair *pair, trial_edits *find_edits)
{
    struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    AUTO(edits_free) struct edits edits = {0};
    TRY(find_edits(pair, &edits));
    TRY(edits_apply(&edits, card->volumes));
    return system_disk_reload(card);
}

static int disarming_edits(struct pair *pair, struct edits *edits)
{
    return chain_remove_early_switch(&pair->facts.disks[SIDE_CARD].chain, edits);
}

int disarm_card(struct pair *pair)
{
    return kind_of(pair)->arming_edits ? change_card(pair, disarming_edits) : 0;
}

/* The flag cannot be read back later, but it lasts exactly as long as the boot that set it. */
static enum presence check_armed(struct pair *pair)
{
    const struct record *record = &pair->facts.record;
    char boot_id[BOOT_ID_SIZE];
    this_boot(boot_id);
    if (kind_of(pair)->arming_edits)
        return check_armed_by_files(pair);
    if (!kind_of(pair)->one_shot)
        return PRESENCE_MOOT;
    if (!streq(record->armed_boot, boot_id))
        return PRESENCE_ABSENT;
    /* The record is saved before the firmware is asked, so it may be all that is left of a run. */
    bool is_sure =
        pair->outcome.has_armed || (record->state.settled && state_phase(&record->state) == PHASE_TRIAL);
    return is_sure ? PRESENCE_PRESENT : PRESENCE_PARTIAL;
}

static int arm(struct pair *pair)
{
    if (kind_of(pair)->arming_edits)
        return change_card(pair, kind_of(pair)->arming_edits);
    this_boot(pair->facts.record.armed_boot);
    TRY(store_record(pair, SIDE_CARD));
    TRY(firmware_arm(&pair->facts.board, kind_of(pair)->one_shot,
                     &pair->facts.disks[SIDE_DRIVE].medium->drive));
    pair->outcome.has_armed = true;
    return 0;
}

static int disarm(struct pair *pair)
{
    if (kind_of(pair)->arming_edits)
        return disarm_card(pair);
    TRY(firmware_disarm(&pair->facts.board, kind_of(pair)->one_shot));
    pair->facts.record.armed_boot[0] = '\0';
    pair->outcome.has_armed = false;
    pair->outcome.has_unsaved[SIDE_CARD] = true;
    return 0;
}

static void describe_armed(struct pair *pair, bool applies, struct strings *lines)
{
    if (applies && kind_of(pair)->arming_edits)
        strings_add(lines, reword_boot("bootshift will add init=" EARLY_SWITCH_PATH
                                       " to the card's command line, until the trial is over."));
    if (!applies && !pair->facts.is_new)
        strings_add(lines, "Call off the trial boot.");
}

const struct effect_kind effect_one_shot = {"the one-shot boot", false, check_armed, arm, disarm,
                                            describe_armed};
