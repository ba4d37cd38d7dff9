#include "bootshift/migration/spare.h"

#include "bootshift/base/progress.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/sync/admit.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shape.h"
#include "bootshift/system/shared_boot.h"
#include "migration/sync_plan.h"

void spare_release(struct spare *spare)
{
    edits_free(&spare->reunion);
}

static int find_card(const void *settings, struct clone *clone)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    if (!clone->facts.chain.has_system || !system_has(&clone->facts.chain, RECORD_PATH) ||
        pair_open(pair, clone->source.path) <= 0 || pair->facts.world.anchor != SIDE_DRIVE)
        return 0;
    const struct system_disk *card = pair_loader(pair);
    bool is_updated =
        card->table && clone->request.update && streq(card->table->id, clone->facts.target_table.id);
    if (!card->table || !card->chain.has_system || card->table->is_shared || is_updated)
        return 0;
    clone->facts.card.table = *card->table;
    clone->facts.card.root = card->chain.root;
    clone->facts.card.boot = card->chain.boot;
    return medium_open(card->medium->path, &clone->card);
}

void spare_begin(struct spare *spare)
{
    spare->clone->request.find_card = find_card;
    spare->clone->request.card_context = spare->settings;
}

static int reunite(void *context, struct volumes *copy)
{
    struct spare *spare = context;
    TRY(clone_place_edits(spare->clone, &spare->reunion));
    return edits_apply(&spare->reunion, copy);
}

/* The guard on the source has not seen the files that the copy gets from the card. */
static int admit_boot_files(const struct clone *clone, const struct system_disk *card)
{
    AUTO_FREE char *empty = NULL;
    bool replaces_copy = clone->facts.kinship || clone->request.predecessor ||
                         (clone->image.is_made_aside && clone->target.fd >= 0);
    if (!replaces_copy || !TRY(chain_find_empty_boot_file(&card->chain, &empty)))
        return 0;
    AUTO_FREE char *loss = xformat("Its boot file %s is empty.", empty);
    return sync_admit(&(struct sync_facts){.kind = SYNC_REPLACE,
                                           .source = card->medium->path,
                                           .target = clone->target.path,
                                           .loss = loss,
                                           .allowed = clone->request.options.allowed});
}

/* The copy first becomes what the drive would be if it booted alone. The usual edits then follow. */
static int plan_reunion(struct spare *spare, struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE], *card = pair_loader(pair);
    AUTO(text_free) struct text mark = {0};
    bool lacks_boot = card->chain.boot != card->chain.root &&
                      (!drive->chain.boot || drive->chain.boot == drive->chain.root);
    if (lacks_boot && !spare->updates_own_pair)
        return 0;
    if (lacks_boot && state_destination(&pair->facts.record.state) == SIDE_DRIVE)
        return with_remedy(
            refuse(reword_boot("the card's boot partition is in use by the drive, which has none to copy")),
            reword("To give the card the drive's data, run: sudo bootshift rollback --with-data"));
    const struct branch *root = spare->clone->plan.retarget.root;
    if (!lacks_boot && root && !streq(root->volume.type, table_find(card->table, card->chain.root)->fs.type))
        TRY(chain_check_loader_reads(&card->chain, root->volume.type, "Make the copy with --fs ext4."));
    TRY(chain_reveal(&drive->chain, &spare->reunion));
    if (!lacks_boot && !chain_keeps_own_boot(&drive->chain)) {
        if (!spare->updates_own_pair)
            TRY(admit_boot_files(spare->clone, card));
        TRY(boot_files_mirror(&card->chain, &drive->chain, &spare->reunion));
    }
    TRY(chain_leave_root_only(&drive->chain, card->table, &spare->reunion));
    /* After a rollback the card's files name the card, whose partitions may have other numbers. */
    moved_to_add(
        card == &pair->facts.boot_disk ? card->table : pair_destination(pair, drive, SIDE_CARD).table, &mark);
    TRY(system_edit(&drive->chain, EDIT_WRITE, MOVED_TO_PATH, mark.data, "", &spare->reunion));
    spare->clone->request.prepare_copy = reunite;
    spare->clone->request.prepare_context = spare;
    spare->clone->plan.retarget.has_card = true;
    if (spare->clone->facts.unlike_card_because)
        note_add(spare->clone->notes, NOTE_WARNING, "boot-elsewhere",
                 reword_boot("The copy needs the card, %s, to start: %s."), card->medium->path,
                 spare->clone->facts.unlike_card_because);
    else if (!lacks_boot)
        note_add(spare->clone->notes, NOTE_INFO, "boots-alone",
                 reword_boot("The copy gets the kernel and boot files of the card, %s, and so boots alone."),
                 card->medium->path);
    return 0;
}

static void note_update(const struct pair *pair, enum side target, struct notes *notes)
{
    const struct state *state = &pair->facts.record.state;
    enum side next = state_destination(state);
    if (target == SIDE_CARD && next == SIDE_DRIVE && state->strategy.needs_manual_step &&
        route_of(&pair->facts.world).side != SIDE_DRIVE)
        note_set_remedy(note_add(notes, NOTE_WARNING, "next-boot-changes",
                                 reword("The board starts this card, and not the drive, whenever it is in.")),
                        "Take it out before the next boot.");
    else
        note_add(notes, NOTE_INFO, "next-boot", "The board goes on starting the %s.", side_title(next));
}

static void describe_partner(struct pair *pair, struct clone *clone)
{
    const struct record *record = &pair->facts.record;
    enum side target = record_side_of(record, &clone->facts.target_table);
    if (target != other_side(pair->facts.world.anchor) || !pair->facts.disks[target].chain.has_system)
        return;
    clone->facts.partner.is_target = true;
    clone->facts.partner.dismissed = record->stranded.side == target ? record->stranded.dismissed : 0;
    /* Without this list, a file or two more are asked about. */
    if (sync_plan_list_own(pair, target, &clone->facts.partner.own_files) < 0)
        progress_detail("%s", error_last()->cause);
}

/* The target may be the card of an earlier move, whose boot files still lead to the source. */
static void describe_former_card(const struct settings *settings, struct clone *clone)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    if (pair_open(pair, clone->target.path) <= 0 || pair->facts.world.anchor != SIDE_CARD)
        return;
    strings_append(&clone->facts.partner.own_files, &pair->facts.record.card_edited);
    /* Its drive has finished that move, so the card becomes a spare like any other. */
    if (record_side_of(&pair->facts.record, &clone->facts.source_table) == SIDE_DRIVE &&
        !system_has(&clone->facts.chain, RECORD_PATH))
        clone->plan.retarget.has_own_record = false;
}

void spare_describe_partner(const struct settings *settings, struct clone *clone)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    if (!clone->facts.kinship || clone->facts.found_mark || !clone->facts.chain.has_system)
        return;
    if (system_has(&clone->facts.chain, RECORD_PATH) && pair_open(pair, clone->source.path) > 0)
        describe_partner(pair, clone);
    if (!clone->facts.partner.is_target)
        describe_former_card(settings, clone);
}

int spare_prepare(struct spare *spare)
{
    struct clone *clone = spare->clone;
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(spare->settings, &unused);
    spare_describe_partner(spare->settings, clone);
    if (!clone->facts.chain.has_system || !system_has(&clone->facts.chain, RECORD_PATH) ||
        clone->plan.input.options.keep_ids || pair_open(pair, clone->source.path) <= 0)
        return 0;
    const struct record *record = &pair->facts.record;
    enum side source = pair->facts.world.anchor, target = record_side_of(record, &clone->facts.target_table);
    spare->updates_own_pair = clone->request.update && target == other_side(source);
    if (spare->updates_own_pair)
        note_update(pair, target, clone->notes);
    if (spare->updates_own_pair && target == SIDE_DRIVE && clone->facts.target_table.is_shared)
        clone->plan.retarget.root_only = record->state.strategy.root_only;
    if (source != SIDE_DRIVE)
        return 0;
    if (target != SIDE_CARD && !clone->target.is_image && record->state.strategy.card_starts_drive &&
        state_destination(&record->state) == SIDE_DRIVE)
        note_set_remedy(
            note_add(clone->notes, NOTE_INFO, "card-names-source",
                     reword_boot("The card's boot files name %s, not this copy. If you swap the drives and "
                                 "leave the card in, the card's old system starts."),
                     clone->source.path),
            "To start the copy from now on, run 'sudo bootshift switch %s' afterwards.", clone->target.path);
    return clone->facts.chain.kernel_is_elsewhere && pair_loader(pair)->chain.has_system
               ? plan_reunion(spare, pair)
               : 0;
}

int spare_finish(struct spare *spare)
{
    struct clone *clone = spare->clone;
    AUTO(pair_free) struct pair *pair = pair_new(spare->settings, clone->notes);
    AUTO_FREE char *target = xstrdup(clone->target.path);
    if (!spare->updates_own_pair)
        return 0;
    /* The claim would keep the migration off the target too. */
    medium_close(&clone->target);
    TRY(medium_open(target, &clone->target));
    if (!TRY(pair_open(pair, clone->source.path)))
        return 0;
    enum side side = other_side(pair->facts.world.anchor);
    progress_step("Keeping the board on the %s", side_title(state_destination(&pair->facts.record.state)));
    if (!pair->facts.disks[side].chain.has_system)
        return fail("%s cannot be read after the update", target);
    for (enum side each = SIDE_CARD; each < SIDE_COUNT; each++)
        pair_make_writable(pair, each);
    pair_observe(pair);
    pair->facts.record.parted = pair->facts.record.disks[side].instant = clone->outcome.instant / 1000000000;
    pair->facts.record.card_restarted = 0;
    pair->facts.record.stranded = (struct stranded){.side = side};
    pair->outcome.has_unsaved[SIDE_CARD] = pair->outcome.has_unsaved[SIDE_DRIVE] = true;
    pair_run(pair, side == SIDE_CARD ? EVENT_CARD_UPDATED : EVENT_DRIVE_UPDATED);
    TRY(pair_require_done(pair));
    return pair_close(pair);
}
