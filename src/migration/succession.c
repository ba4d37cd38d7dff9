/* How one migration takes over from another. */
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/start.h"
#include "bootshift/system/fallback.h"
#include "migration/effects/modules.h"
#include "migration/objection.h"

#include <xxhash.h>

void succession_free(struct succession *succession)
{
    record_free(&succession->earlier);
    strings_free(&succession->plan);
}

static int plan_retirement(struct pair *pair, struct succession *out)
{
    const struct record *record = &pair->facts.record;
    struct decision decision = decide(&pair->facts.world, EVENT_RETIRE);
    out->boot_disk = record->boot_disk;
    out->retires = decision.count > 0;
    TRY(require_admitted(pair, admit_migrate(&record->state)));
    if (state_phase(&record->state) == PHASE_CARD)
        return 0;
    strings_format(&out->plan, reword("The card's earlier switch, to %s, is undone first."),
                   record->disks[SIDE_DRIVE].path);
    if (record->state.proven)
        strings_format(&out->plan, "That drive has newer data, of %s, which is NOT part of this move.",
                       format_instant(record->disks[SIDE_DRIVE].instant).text);
    return modules_require(pair);
}

int succession_find(const struct settings *settings, const char *source, struct succession *out)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(settings, &unused);
    int found = pair_open(pair, source);
    /* Any other trouble with the source is for the copy to tell, which knows more about it. */
    if (found == ERROR_BAD_RECORD)
        return with_remedy(ERROR_REFUSED,
                           "If this disk starts another drive, run 'bootshift rollback' from that drive. "
                           "Otherwise remove the file.");
    if (found <= 0 || (!source && pair->facts.world.running == SIDE_NEITHER))
        return 0;
    const struct record *record = &pair->facts.record;
    record_copy(record, &out->earlier);
    out->side = pair->facts.world.anchor;
    if (out->side == SIDE_CARD)
        return plan_retirement(pair, out);
    bool card_is_in = pair_loader(pair)->medium != NULL;
    if (record->state.strategy.root_only || (record->state.strategy.card_starts_drive && card_is_in))
        out->boot_disk = record->boot_disk.id[0] ? record->boot_disk : record->disks[SIDE_CARD];
    return 0;
}

int succession_retire(const struct succession *succession, const struct settings *settings,
                      const char *source, const struct medium *left_out, struct notes *notes)
{
    AUTO(pair_free) struct pair *pair = pair_new(settings, notes);
    pair->request.left_out = left_out;
    if (!succession->retires || !TRY(pair_open(pair, source)))
        return 0;
    progress_step(reword("Undoing the card's earlier switch"));
    pair_run(pair, EVENT_RETIRE);
    TRY(pair_require_done(pair));
    return pair_close(pair);
}

static int hide_old_drive(struct pair *pair)
{
    struct system_disk *old = &pair->facts.disks[SIDE_CARD];
    AUTO(edits_free) struct edits edits = {0};
    pair_make_writable(pair, SIDE_CARD);
    if (!old->is_writable)
        return 0;
    TRY(chain_hide(&old->chain, &edits));
    return edits_apply(&edits, old->volumes);
}

/* The boot disk's own list leads back to its original files, and this migration's edits came after those. */
static void inherit_from_boot_disk(struct pair *pair)
{
    struct record *record = &pair->facts.record;
    AUTO(record_free) struct record earlier = {0};
    record->state.strategy.drive_may_win = false;
    if (system_disk_read_record(&pair->facts.boot_disk, &earlier) <= 0)
        return;
    for (size_t i = 0; earlier.state.replaces != record->state.id && i < json_length(record->card_undo); i++)
        json_object_array_add(earlier.card_undo,
                              json_object_get(json_object_array_get_idx(record->card_undo, i)));
    json_release(&record->card_undo);
    record->card_undo = json_object_get(earlier.card_undo);
    record->state.strategy.drive_may_win = earlier.state.strategy.drive_may_win;
}

int start_hand_over(struct pair *pair)
{
    struct record *record = &pair->facts.record;
    struct state *state = &record->state;
    enum side winner = hand_over_winner(&pair->facts.world);
    if (!pair->facts.boot_disk.chain.has_system || winner == SIDE_NEITHER)
        return 0;
    /* Or the firmware could choose the old drive once the card is out. */
    if (winner == SIDE_DRIVE && !state->strategy.root_only)
        TRY(hide_old_drive(pair));
    inherit_from_boot_disk(pair);
    TRY(system_disk_close(&pair->facts.disks[other_side(winner)]));
    pair->facts.disks[SIDE_DRIVE] = pair->facts.disks[winner];
    pair->facts.disks[SIDE_CARD] = pair->facts.boot_disk;
    pair->facts.boot_disk = (struct system_disk){0};
    record->disks[SIDE_DRIVE] = record->disks[winner];
    record->disks[SIDE_CARD] = record->boot_disk;
    record->boot_disk = (struct recorded_disk){0};
    record->card_is_a_drive = false;
    mapping_free(&record->mapping);
    record->parted = record->disks[SIDE_CARD].instant;
    record->card_restarted = 0;
    record->stranded = (struct stranded){.side = SIDE_CARD};
    json_release(&record->trial_undo);
    record->trial_undo = json_object_new_array();
    if (winner == SIDE_CARD)
        COPY_STRING(record->catch_up_news, state->goal == GOAL_GIVEN_UP
                                               ? "The move to another drive failed, so this one stays in use."
                                               : "");
    /* The same ID again after a crash, so that this can be repeated; another for the other winner. */
    *state = state_handed_over(state, XXH64(&state->id, sizeof(state->id), winner == SIDE_CARD) | 1);
    pair->facts.is_new = true;
    pair->facts.world = (struct world){
        .anchor = SIDE_CARD, .running = pair->facts.world.running == winner ? SIDE_DRIVE : SIDE_NEITHER};
    pair_observe(pair);
    pair_run(pair, EVENT_START);
    return pair_require_done(pair);
}
