/* Keeping the firmware from starting the drive, by renaming the files that it looks for. */
#include "bootshift/disk/claim.h"
#include "bootshift/system/fallback.h"
#include "migration/effects/effects.h"
#include "migration/effects/kind.h"

static enum presence check(struct pair *pair)
{
    const struct boot_chain *chain = &pair->facts.disks[SIDE_DRIVE].chain;
    bool has_hidden = chain_has_hidden_files(chain);
    if (chain_is_hidden(chain))
        return has_hidden ? PRESENCE_PRESENT : PRESENCE_MOOT;
    return has_hidden ? PRESENCE_PARTIAL : PRESENCE_ABSENT;
}

static int hide_files(struct pair *pair, const struct boot_chain *chain, struct volumes *volumes)
{
    AUTO(edits_free) struct edits edits = {0};
    TRY(chain_hide(chain, &edits));
    TRY(edits_apply(&edits, volumes));
    if (edits.count && state_phase(&pair->facts.record.state) == PHASE_CARD)
        note_add(pair->request.notes, NOTE_INFO, "drive-hidden",
                 reword("So that the firmware passes the drive by, its boot files now end in " HIDDEN_SUFFIX
                        ". 'bootshift switch' brings it back."));
    return 0;
}

static int hide(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    return hide_files(pair, &drive->chain, drive->volumes);
}

bool locked_drive_needs_hiding(const struct world *world, const struct state *state)
{
    const struct observed_disk *card = &world->disks[SIDE_CARD];
    return world->disks[SIDE_DRIVE].is_locked && state_phase(state) == PHASE_CARD &&
           world->precedence != CARD_FIRST && card->access >= ACCESS_READ_ONLY && !card->is_failing;
}

int locked_drive_hide(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    TRY(claim_share(drive->medium, true));
    AUTO(volumes_release) struct volumes *volumes = volumes_open(drive->medium, drive->table, true);
    AUTO(chain_free) struct boot_chain chain = {0};
    TRY(chain_load(volumes, drive->table, NULL, &chain));
    TRY(hide_files(pair, &chain, volumes));
    if (!chain_is_hidden(&chain))
        return fail(reword("the drive's boot files could not be renamed: the change does not read back"));
    TRY(volumes_close(&volumes));
    pair->facts.world.effects[EFFECT_HIDDEN_FOR_NOW] = PRESENCE_PRESENT;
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
