/* The card's boot files name the drive's root, and its initramfs knows the way back. */
#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"
#include "migration/effects/kind.h"
#include "migration/effects/undo.h"
#include "migration/trial/trial.h"

static bool has_boot_disk(const struct pair *pair)
{
    return pair->facts.record.boot_disk.id[0];
}

static struct named_roots roots_named(struct pair *pair)
{
    AUTO_FREE struct table *drive = xalloc(sizeof(*drive));
    recorded_table(&pair->facts.record.disks[SIDE_DRIVE], drive);
    return chain_named_roots(&pair_loader(pair)->chain, drive);
}

static enum presence check_redirect(struct pair *pair)
{
    const struct boot_chain *chain = &pair_loader(pair)->chain;
    struct named_roots named = roots_named(pair);
    bool is_marked = system_has(chain, MOVED_TO_PATH);
    /* A record of version 1 lacks the drive's PARTUUID, which the mark has. */
    if (!*pair->facts.record.disks[SIDE_DRIVE].root_partuuid && chain_starts_moved_root(chain))
        return PRESENCE_PRESENT;
    if (named.other && !named.own && is_marked)
        return PRESENCE_PRESENT;
    bool has_own_mark = is_marked && !has_boot_disk(pair) && !undo_has(pair, SIDE_CARD, PART_TRYBOOT);
    return named.other || has_own_mark || undo_has(pair, SIDE_CARD, PART_REDIRECTION) ? PRESENCE_PARTIAL
                                                                                      : PRESENCE_ABSENT;
}

static int point_at(struct pair *pair, enum side side, struct edits *edits)
{
    struct retarget to = pair_destination(pair, pair_loader(pair), side);
    return chain_redirect(&pair_loader(pair)->chain, &to, edits, pair->request.notes);
}

static int redirect(struct pair *pair)
{
    AUTO(edits_free) struct edits edits = {0};
    TRY(disarm_card(pair));
    TRY(pair_mark_loader(pair));
    TRY(point_at(pair, SIDE_DRIVE, &edits));
    return undo_edit(pair, SIDE_CARD, &edits);
}

static int point_home(struct pair *pair)
{
    struct system_disk *loader = pair_loader(pair);
    AUTO(edits_free) struct edits edits = {0};
    TRY(undo_revert(pair, SIDE_CARD, PART_REDIRECTION | (has_boot_disk(pair) ? 0 : PART_DRIVERS)));
    TRY(system_disk_reload(loader));
    /* In files rewritten since the switch, only the root changes back. */
    if (roots_named(pair).other && !system_has(&loader->chain, MOVED_TO_PATH) &&
        pair->facts.disks[SIDE_DRIVE].medium)
        TRY(pair_mark_loader(pair));
    TRY(has_boot_disk(pair) ? point_at(pair, SIDE_CARD, &edits)
                            : chain_point_root_at_card(&loader->chain, &edits));
    TRY(edits_apply(&edits, loader->volumes));
    return has_boot_disk(pair) ? 0 : system_disk_change(loader, EDIT_REMOVE, MOVED_TO_PATH, NULL);
}

static void describe_redirect(struct pair *pair, bool applies, struct strings *lines)
{
    AUTO_FREE char *files = strings_join(&pair->plan.card_files, ", ");
    size_t known = lines->count;
    if (applies) {
        strings_format(lines, reword_boot("bootshift will point the card's %s at the drive."),
                       *files && !strategy_is_one_shot(&pair->facts.record.state.strategy) ? files
                                                                                           : "boot files");
        return;
    }
    undo_describe(pair, SIDE_CARD, PART_REDIRECTION | PART_DRIVERS, lines);
    if (lines->count == known)
        strings_add(lines, reword_boot("Point the card's boot files at its own root."));
}

const struct effect_kind effect_redirect = {"the card's root=", true,       check_redirect,
                                            redirect,           point_home, describe_redirect};

static void find_removals(struct pair *pair, struct edits *out)
{
    AUTO(strings_free) struct strings paths = {0};
    const struct boot_chain *chain = &pair_loader(pair)->chain;
    chain_list_initramfs(chain, &paths);
    FOR_EACH (path, &paths)
        edits_add(out, EDIT_EXTEND_INITRAMFS, chain->boot, *path, "restore")->tag = FALLBACK_TAG;
}

static enum presence check_fallback(struct pair *pair)
{
    const struct system_disk *loader = pair_loader(pair);
    AUTO(edits_free) struct edits additions = {0};
    AUTO(edits_free) struct edits removals = {0};
    bool is_remembered = undo_has(pair, SIDE_CARD, PART_FALLBACK);
    if (!pair->facts.record.state.strategy.card_starts_drive)
        return is_remembered ? PRESENCE_PARTIAL : PRESENCE_ABSENT;
    fallback_edits(pair, &loader->chain, true, &additions);
    find_removals(pair, &removals);
    if (additions.count && edits_are_made(&additions, loader->volumes))
        return PRESENCE_PRESENT;
    /* A boot disk's own fallback belongs to the earlier migration, until this one replaces it. */
    if (is_remembered || (!has_boot_disk(pair) && !edits_are_made(&removals, loader->volumes)))
        return PRESENCE_PARTIAL;
    return additions.count ? PRESENCE_ABSENT : PRESENCE_MOOT;
}

static int add_fallback(struct pair *pair)
{
    AUTO(edits_free) struct edits edits = {0};
    fallback_edits(pair, &pair_loader(pair)->chain, true, &edits);
    return undo_edit(pair, SIDE_CARD, &edits);
}

static int remove_fallback(struct pair *pair)
{
    AUTO(edits_free) struct edits removals = {0};
    find_removals(pair, &removals);
    TRY(edits_apply(&removals, pair_loader(pair)->volumes));
    return undo_revert(pair, SIDE_CARD, PART_FALLBACK);
}

static void describe_fallback(struct pair *pair, bool applies, struct strings *lines)
{
    if (!applies)
        undo_describe(pair, SIDE_CARD, PART_FALLBACK, lines);
}

const struct effect_kind effect_card_fallback = {
    "the card's fallback", true, check_fallback, add_fallback, remove_fallback, describe_fallback};
