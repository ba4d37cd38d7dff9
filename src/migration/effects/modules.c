/* While the card's kernel starts either root, both roots need its modules. An upgrade gives them to one. */
#include "migration/effects/modules.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/migration/admit.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"
#include "migration/effects/kind.h"

#include <stdio.h>

/* A file for each version that was copied here, so that no package's own modules are ever removed. */
#define COPIED_DIRECTORY DEFAULT_STATE_DIR "/copied-modules"
#define TEMPORARY_PATH "/lib/.bootshift-modules"

static const char *const version_trees[] = {"/usr/lib/linux-image-", "/lib/modules/"};

static const struct boot_chain *chain_of(const struct pair *pair, enum side side)
{
    return pair->facts.disks[side].chain.has_system ? &pair->facts.disks[side].chain : NULL;
}

static bool has_whole_set(const struct boot_chain *chain, const char *version)
{
    /* An upgrade writes this one last. */
    AUTO_FREE char *index = xformat("/lib/modules/%s/modules.dep", version);
    return chain && system_has(chain, index);
}

struct shortage {
    struct strings to_copy, lost;
};

static void shortage_free(struct shortage *shortage)
{
    strings_free(&shortage->to_copy);
    strings_free(&shortage->lost);
}

static int find_shortage(struct pair *pair, enum side side, struct shortage *out)
{
    const struct boot_chain *own = chain_of(pair, side), *other = chain_of(pair, other_side(side));
    AUTO(strings_free) struct strings versions = {0};
    TRY(chain_versions_without_modules(&pair_loader(pair)->chain, own, other, &versions));
    size_t started_now = versions.count;
    if (side == SIDE_CARD && other && state_phase(&pair->facts.record.state) >= PHASE_TRIAL &&
        chain_keeps_own_boot(other))
        TRY(chain_versions_without_modules(other, own, other, &versions));
    for (size_t i = 0; i < versions.count; i++)
        if (has_whole_set(other, versions.items[i]))
            strings_add(&out->to_copy, versions.items[i]);
        else if (i < started_now)
            strings_add(&out->lost, versions.items[i]);
    return 0;
}

int modules_require(struct pair *pair)
{
    AUTO(shortage_free) struct shortage shortage = {0};
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    if (!return_needs_modules(&pair->facts.record.state) || !chain_of(pair, SIDE_CARD) ||
        !pair_loader(pair)->chain.has_system)
        return 0;
    TRY(find_shortage(pair, SIDE_CARD, &shortage));
    if (!shortage.lost.count || (drive->chain.has_system && drive->hides_journal))
        return 0;
    return guard(
        pair->request.settings->allowed, GUARD_MISSING_MODULES,
        with_remedy(
            refuse(reword_boot("the card now starts kernel %s, and its own root has no modules for that"),
                   shortage.lost.items[0]),
            "%s Without them the board may come up with no network.",
            drive->chain.has_system
                ? reword("The drive has no whole set either; if an upgrade was cut short, finish it.")
                : reword("Attach the drive, from which they can be copied; if it cannot be read, run fsck on "
                         "it.")));
}

/* Under another name first, so that half a directory is never taken for the whole. */
static int copy_tree(const struct system_disk *from, const struct system_disk *to, const char *path)
{
    AUTO_FREE char *source = NULL, *final = NULL, *temporary = NULL;
    if (!system_has(&from->chain, path) || system_has(&to->chain, path))
        return 0;
    TRY(system_disk_real_path(from, path, &source));
    TRY(system_disk_real_path(to, path, &final));
    TRY(system_disk_real_path(to, TEMPORARY_PATH, &temporary));
    TRY(system_disk_remove_tree(to, TEMPORARY_PATH));
    int status = RUN("cp", "-aT", source, temporary);
    if (status < 0) {
        struct error cause = *error_last();
        system_disk_remove_tree(to, TEMPORARY_PATH);
        *error_last() = cause;
        return status;
    }
    TRY(RUN("sync", "-f", temporary));
    if (rename(temporary, final) < 0)
        return fail_errno("cannot put %s in place on %s", path, to->medium->path);
    return RUN("sync", "-f", final);
}

/* Those that the drive has removed go too, or years of upgrades would fill the card. */
static int prune_card(struct pair *pair)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    const struct boot_chain *drive = chain_of(pair, SIDE_DRIVE);
    AUTO(strings_free) struct strings copied = {0};
    AUTO(strings_free) struct strings started = {0};
    TRY(system_list(&card->chain, COPIED_DIRECTORY, &copied));
    TRY(chain_versions_without_modules(&pair_loader(pair)->chain, drive, &card->chain, &started));
    FOR_EACH (version, &copied) {
        AUTO_FREE char *mark = xformat(COPIED_DIRECTORY "/%s", *version);
        if (has_whole_set(drive, *version) || strings_contain(&started, *version))
            continue;
        for (size_t i = 0; i < COUNT_OF(version_trees); i++) {
            AUTO_FREE char *path = xformat("%s%s", version_trees[i], *version);
            TRY(system_disk_remove_tree(card, path));
        }
        TRY(system_disk_change(card, EDIT_REMOVE, mark, NULL));
    }
    return 0;
}

static int copy_modules(struct pair *pair, enum side side)
{
    AUTO(shortage_free) struct shortage shortage = {0};
    const struct system_disk *to = &pair->facts.disks[side];
    TRY(find_shortage(pair, side, &shortage));
    if (side == SIDE_CARD && pair->facts.world.running == SIDE_DRIVE)
        TRY(prune_card(pair));
    FOR_EACH (version, &shortage.to_copy) {
        AUTO_FREE char *mark = xformat(COPIED_DIRECTORY "/%s", *version);
        progress_step("Copying the modules of kernel %s to the %s", *version, side_title(side));
        if (side == SIDE_CARD)
            TRY(system_disk_change(to, EDIT_WRITE, mark, "copied\n"));
        for (size_t i = 0; i < COUNT_OF(version_trees); i++) {
            AUTO_FREE char *path = xformat("%s%s", version_trees[i], *version);
            TRY(copy_tree(&pair->facts.disks[other_side(side)], to, path));
        }
    }
    return 0;
}

static enum presence check(struct pair *pair, enum side side)
{
    AUTO(shortage_free) struct shortage shortage = {0};
    const struct boot_strategy *strategy = &pair->facts.record.state.strategy;
    bool is_on_trial = pair->facts.record.state.goal == GOAL_TRIAL && strategy->trial != TRIAL_NONE;
    if ((!strategy->card_starts_drive && !is_on_trial) || !pair_loader(pair)->chain.has_system)
        return PRESENCE_MOOT;
    if (find_shortage(pair, side, &shortage) < 0)
        return PRESENCE_UNKNOWN;
    return shortage.to_copy.count ? PRESENCE_ABSENT : shortage.lost.count ? PRESENCE_MOOT : PRESENCE_PRESENT;
}

static void describe(struct pair *pair, enum side side, struct strings *lines)
{
    AUTO(shortage_free) struct shortage shortage = {0};
    if (chain_of(pair, side) && find_shortage(pair, side, &shortage) == 0)
        FOR_EACH (version, &shortage.to_copy)
            strings_format(
                lines, reword_boot("Copy the modules of kernel %s, which the card now starts, to the %s."),
                *version, side_title(side));
}

static enum presence check_card(struct pair *pair)
{
    return check(pair, SIDE_CARD);
}

static int copy_to_card(struct pair *pair)
{
    return copy_modules(pair, SIDE_CARD);
}

static void describe_card(struct pair *pair, bool applies, struct strings *lines)
{
    (void)applies;
    describe(pair, SIDE_CARD, lines);
}

const struct effect_kind effect_card_modules = {"the card's modules", false, check_card,
                                                copy_to_card,         NULL,  describe_card};

static enum presence check_drive(struct pair *pair)
{
    return check(pair, SIDE_DRIVE);
}

static int copy_to_drive(struct pair *pair)
{
    return copy_modules(pair, SIDE_DRIVE);
}

static void describe_drive(struct pair *pair, bool applies, struct strings *lines)
{
    (void)applies;
    describe(pair, SIDE_DRIVE, lines);
}

const struct effect_kind effect_drive_modules = {"the drive's modules", false, check_drive,
                                                 copy_to_drive,         NULL,  describe_drive};
