/* Keeping the firmware from starting the drive, by renaming the files that it looks for. */
#include "bootshift/system/fallback.h"
#include "migration/effects/kind.h"

static enum presence check(struct pair *pair)
{
    const struct boot_chain *chain = &pair->facts.disks[SIDE_DRIVE].chain;
    bool has_hidden = chain_has_hidden_files(chain);
    if (chain_is_hidden(chain))
        return has_hidden ? PRESENCE_PRESENT : PRESENCE_MOOT;
    return has_hidden ? PRESENCE_PARTIAL : PRESENCE_ABSENT;
}

static int hide(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    AUTO(edits_free) struct edits edits = {0};
    TRY(chain_hide(&drive->chain, &edits));
    TRY(edits_apply(&edits, drive->volumes));
    if (state_phase(&pair->facts.record.state) == PHASE_CARD)
        note_add(pair->request.notes, NOTE_INFO, "drive-hidden",
                 reword("So that the firmware passes the drive by, its boot files now end in " HIDDEN_SUFFIX
                        ". 'bootshift switch' brings it back."));
    return 0;
}

static int reveal(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    AUTO(edits_free) struct edits edits = {0};
    TRY(chain_reveal(&drive->chain, &edits));
    return edits_apply(&edits, drive->volumes);
}

static void describe_hidden_for_now(struct pair *pair, bool applies, struct strings *lines)
{
    (void)pair;
    strings_add(lines, applies
                           ? reword("Rename the drive's boot files, since the firmware may prefer the drive.")
                           : reword("Give the drive's boot files their names back."));
}

static void describe_hidden(struct pair *pair, bool applies, struct strings *lines)
{
    (void)pair, (void)applies;
    strings_add(
        lines,
        reword_boot(
            "The drive's own boot files get other names, so that the firmware starts the card's kernel."));
}

const struct effect_kind effect_hidden_for_now = {"the drive's boot files", true, check, hide, reveal,
                                                  describe_hidden_for_now};
const struct effect_kind effect_hidden = {
    "the drive's unused boot files", true, check, hide, NULL, describe_hidden};
