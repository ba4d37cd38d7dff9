/* A source that has lost its table or a superblock. */
#include "bootshift/base/error.h"
#include "bootshift/fs/damage.h"
#include "clone/steps.h"

int clone_mend_source(struct clone *clone)
{
    AUTO(damage_free) struct damage damage = {0};
    AUTO(view_close) struct view mended = VIEW_CLOSED;
    if (!damage_find(&clone->source, &damage))
        return 0;
    if (!clone->request.rescue || !damage.mends.count)
        return damage.lost_table ? damage_refusal(&clone->source, &damage) : 0;
    TRY(damage_open_mended(&clone->source, &damage, &mended));
    struct note *note =
        note_add(clone->notes, NOTE_WARNING, "source-damaged",
                 "%s is damaged: %s. The copy is mended from that.", clone->source.path, damage.words.data);
    if (damage.lost_table)
        note_set_remedy(note, "A boot loader before the first partition may be lost too. If the copy does "
                              "not start, install that again.");
    clone->damaged_source = clone->source;
    clone->source = mended.medium;
    clone->source.server = mended.server;
    mended = VIEW_CLOSED;
    return 0;
}

/* A data partition may have been put to some raw use since, and its backup be a mere leftover. */
int clone_judge_damage(struct clone *clone, int status)
{
    AUTO(damage_free) struct damage damage = {0};
    const struct boot_chain *chain = &clone->facts.chain;
    const struct plan_options *options = &clone->request.options;
    if (clone->request.rescue || damage_is_ruled_out(&clone->facts.source_table) ||
        !damage_find(&clone->source, &damage))
        return status;
    bool has_system = (chain->has_system && !chain->root_flaw) || chain->is_appliance;
    if (!(options->raw && options->keep_ids) && (!has_system || damage.lost_boot_partition)) {
        notes_withdraw(clone->notes, CHAIN_NO_SYSTEM);
        return damage_refusal(&clone->source, &damage);
    }
    damage_note(&clone->source, &damage, NOTE_WARNING, clone->notes);
    return status;
}

bool clone_met_damage(const struct clone *clone)
{
    FOR_EACH (note, clone->notes)
        if (streq(note->code, "source-damaged") || streq(note->code, "source-unfinished") ||
            streq(note->code, "gpt-damaged"))
            return true;
    return false;
}
