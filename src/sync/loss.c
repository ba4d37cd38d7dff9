#include "bootshift/sync/loss.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/fs/filesystem.h"

static bool has_code(const struct notes *notes, const char *code)
{
    FOR_EACH (note, notes)
        if (streq(note->code, code))
            return true;
    return false;
}

static int has_cut_files(const struct medium *medium, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct region region = region_of(medium, partition);
    return filesystem && filesystem->has_cut_files ? filesystem->has_cut_files(&region) : 0;
}

/* What is copied by its blocks has no files to count, so only its identity shows that it was made anew. */
static bool is_made_anew(const struct partition *from, const struct partition *to)
{
    if (filesystem_find(from->fs.type) || filesystem_kind(to->fs.type)->is_sealed_image)
        return false;
    if (*from->luks.key_id && *to->luks.key_id)
        return !streq(from->luks.key_id, to->luks.key_id);
    return !streq(from->fs.type, to->fs.type) || !streq(from->fs.uuid, to->fs.uuid);
}

static int find_in_filesystem(const struct loss_search *search, const struct partition *from, char **loss)
{
    const struct partition *to =
        search->target ? table_find(search->target->table, mapping_target(search->mapping, from->number))
                       : NULL;
    bool had_data = to && *to->fs.type && !filesystem_kind(to->fs.type)->holds_swap;
    if (!from->extended && had_data && is_made_anew(from, to))
        *loss = *from->fs.type
                    ? xformat("Partition %u has been formatted anew, as %s.", from->number, from->fs.type)
                    : xformat("Partition %u has lost its %s filesystem.", from->number, to->fs.type);
    else if (!search->is_rescue && TRY(has_cut_files(search->source.medium, from)) &&
             !(to && TRY(has_cut_files(search->target->medium, to))))
        *loss = xformat("Files on partition %u have lost their data, as fsck would show.", from->number);
    return *loss != NULL;
}

static struct attached_disk attached(const struct open_disk *disk, unsigned root)
{
    return (struct attached_disk){disk->medium->path, disk->table, disk->volumes, {.root = root}};
}

/* References are rewritten on the copy, and hidden files get their names back, so neither is a loss. */
static bool is_loss(const struct loss_search *search, const struct note *note)
{
    return note->level != NOTE_FAULT && note_verdict(note) == VERDICT_WILL_NOT_BOOT &&
           !streq(note->code, CHAIN_HIDDEN) &&
           !(streq(note->code, CHAIN_MISSING_KERNEL) && search->chain->kernel_is_elsewhere);
}

int loss_find(const struct loss_search *search, char **loss)
{
    AUTO(notes_free) struct notes of_source = {0};
    const struct attached_disk source = attached(&search->source, search->chain->root);
    *loss = NULL;
    FOR_EACH (from, search->source.table)
        if (TRY(find_in_filesystem(search, from, loss)))
            return 1;
    /* Only --rescue gets here with a source that cannot be checked, and it has warned of that. */
    if (chain_check(&source, NULL, 0, &of_source) < 0)
        return interrupt_check();
    if (!search->target && !search->chain->has_system && !search->chain->root_flaw)
        return 0;
    FOR_EACH (note, &of_source) {
        AUTO(notes_free) struct notes of_target = {0};
        if (!is_loss(search, note))
            continue;
        if (search->target) {
            const struct attached_disk target =
                attached(search->target, mapping_target(search->mapping, search->chain->root));
            if (chain_check(&target, NULL, 0, &of_target) <= 0 || has_code(&of_target, note->code))
                continue;
        }
        *loss = xstrdup(note->text);
        return 1;
    }
    return 0;
}
