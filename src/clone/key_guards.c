/* Refusing an encrypted copy that nobody could open, or that anybody could. */
#include "bootshift/base/error.h"
#include "bootshift/disk/key_slots.h"
#include "bootshift/disk/keys.h"
#include "clone/steps.h"

static int refuse_slotless(const struct clone *clone, const struct partition *from)
{
    int status = refuse("partition %u of %s has lost all of its passphrases, so none would open its copy",
                        from->number, clone->source.path);
    const struct secret *key = key_known(&from->luks);
    if (!key || !key_is_kept(&from->luks))
        return with_remedy(status,
                           "While it is open, copy its files elsewhere. 'cryptsetup luksHeaderRestore' "
                           "mends it, if you have saved its header.");
    return with_remedy(status,
                       "DO NOT RESTART before you have given it one: sudo cryptsetup luksAddKey "
                       "--key-size %zu --master-key-file %s/%s /dev/disk/by-uuid/%s",
                       key->size * 8, keys_directory(), from->luks.key_id, from->luks.uuid);
}

/* A volume that is open, or whose key is kept, shows no sign of a header that will never open it again. */
static int check_key_slots(const struct clone *clone, const struct partition *from)
{
    const struct partition *to =
        table_find(&clone->facts.target_table, mapping_target(&clone->facts.pairing, from->number));
    const guard_set allowed = clone->request.options.allowed;
    if (!*from->luks.key_id || clone->request.rescue ||
        facts_of(&clone->plan.input, from->number)->is_skipped)
        return 0;
    int relation = key_slots_compare(&clone->source, from, &clone->target, to);
    if (relation == SLOTS_ERASED || (from->luks.is_open && !TRY(key_slots_count(&clone->source, from))))
        return guard(allowed, GUARD_BROKEN_SOURCE, refuse_slotless(clone, from));
    if (relation == SLOTS_UNRELATED && clone->request.update && !clone->request.predecessor && to &&
        from->luks.is_open && to->luks.is_open)
        note_set_remedy(note_add(clone->notes, NOTE_WARNING, "own-passphrases",
                                 "Partition %u of %s has a key of its own, and so keeps its old passphrases.",
                                 to->number, clone->target.path),
                        "To give it the source's, make a new copy.");
    /* A copy that was cut short may have half a header. One that cannot be read is worth replacing. */
    if (relation != SLOTS_CONFLICT || clone->facts.found_mark)
        return 0;
    return guard(
        allowed, GUARD_BROKEN_SOURCE,
        with_remedy(refuse("a passphrase of partition %u is damaged either on %s or on its copy, %s",
                           from->number, clone->source.path, clone->target.path),
                    "Before any restart, try yours with 'sudo cryptsetup open --test-passphrase "
                    "/dev/disk/by-uuid/%s'. If that fails, the copy has the only good header: keep it safe.",
                    from->luks.uuid));
}

/* The boot partition is the only one that Windows shows, so that is where a key file is likely to be put. */
static int check_key_files(const struct clone *clone)
{
    const struct partition *root = table_find(
        &clone->plan.layout.table, mapping_target(&clone->plan.layout.mapping, clone->plan.input.root));
    if (!root || !root->luks.is_open)
        return 0;
    FOR_EACH (to, &clone->plan.layout.table) {
        const struct partition *from = plan_source_of(&clone->plan.input, &clone->plan.layout, to);
        struct place place = clone->source.place;
        if (!from || from->extended || *to->luks.uuid || to->luks.is_open)
            continue;
        place.offset += from->start;
        FOR_EACH (file, keys_given_files())
            if (place_holds_path(&place, from->size, *file))
                return with_remedy(
                    refuse("the key file %s lies on partition %u, which is copied unencrypted, so anybody "
                           "could open the copy",
                           *file, from->number),
                    "Copy it to /run, remove it with 'shred -u', and name the one in /run.");
    }
    return 0;
}

int clone_guard_keys(const struct clone *clone)
{
    FOR_EACH (from, &clone->facts.source_table)
        TRY(check_key_slots(clone, from));
    return check_key_files(clone);
}
