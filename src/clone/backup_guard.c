/* What a backup that runs unwatched would cost its target: what the source has lost, or the target's own
 * name. */
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/clone/clone.h"
#include "bootshift/system/system.h"
#include "clone/steps.h"

#define HOSTNAME_LIMIT 4096

static const struct note *find_note(const struct notes *notes, const char *code)
{
    FOR_EACH (note, notes)
        if (streq(note->code, code))
            return note;
    return NULL;
}

static int refuse_loss(const struct clone *clone, const char *loss)
{
    return with_remedy(refuse("%s is damaged, and its copy would replace the earlier one in %s",
                              clone->source.path, clone->target.path),
                       "%s Mend the source, or restore it from the copy.", loss);
}

static int has_cut_files(const struct medium *medium, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct site site = site_of(medium, partition);
    return filesystem && filesystem->has_cut_files ? filesystem->has_cut_files(&site) : 0;
}

static int check_filesystem(const struct clone *clone, const struct partition *from)
{
    const struct partition *to =
        clone->request.update ? table_find(&clone->target_table, from->number) : NULL;
    AUTO_FREE char *loss = NULL;
    if (!from->extended && !*from->fs.type && to && filesystem_find(to->fs.type) &&
        !filesystem_kind(to->fs.type)->holds_swap)
        loss = xformat("Partition %u has lost its %s filesystem.", from->number, to->fs.type);
    else if (!clone->request.rescue && TRY(has_cut_files(&clone->source, from)) &&
             !(to && TRY(has_cut_files(&clone->target, to))))
        loss = xformat("Files on partition %u have lost their data, as fsck would show.", from->number);
    return loss ? refuse_loss(clone, loss) : 0;
}

/* An image that is replaced whole may be compressed, so it is taken to be sound and is not looked into. */
static int check_nothing_is_lost(struct clone *clone, struct volumes *files)
{
    AUTO(notes_free) struct notes of_source = {0};
    AUTO(notes_free) struct notes of_target = {0};
    const struct root_hints hints = {.root = clone->input.root};
    const struct attached_disk source = {clone->source.path, &clone->source_table, clone->source_files,
                                         hints},
                               target = {clone->target.path, &clone->target_table, files, hints};
    FOR_EACH (from, &clone->source_table)
        TRY(check_filesystem(clone, from));
    /* Only --rescue gets here with a source that cannot be checked, and it has warned of that. */
    if (chain_check(&source, NULL, 0, &of_source) < 0)
        return interrupt_check();
    if (!clone->request.update && !clone->chain.has_system && !clone->chain.root_flaw)
        return 0;
    for (const char *const *code = ARGV(CHAIN_NO_SYSTEM, CHAIN_MISSING_INIT,
                                        clone->chain.kernel_is_elsewhere ? NULL : CHAIN_MISSING_KERNEL);
         *code; code++) {
        const struct note *loss = find_note(&of_source, *code);
        if (loss && (!clone->request.update ||
                     (chain_check(&target, NULL, 0, &of_target) > 0 && !find_note(&of_target, *code))))
            return refuse_loss(clone, loss->text);
    }
    return 0;
}

static void note_other_name(const struct clone *clone, struct volumes *files)
{
    AUTO(text_free) struct text ours = {0};
    AUTO(text_free) struct text theirs = {0};
    struct volume *root;
    if (!clone->chain.has_system || volumes_get(files, clone->chain.root, &root) <= 0)
        return;
    AUTO_FREE char *path = xformat("%s/etc/hostname", chain_subvolume(&clone->chain));
    if (system_read(&clone->chain, "/etc/hostname", HOSTNAME_LIMIT, &ours) > 0 &&
        volume_read(root, path, HOSTNAME_LIMIT, &theirs) > 0 && !text_equal(&ours, &theirs))
        note_add(clone->notes, NOTE_WARNING, "name-replaced",
                 "%s is called %s. It gets the source's name, machine ID and SSH host keys.",
                 clone->target.path, trim(theirs.data));
}

int clone_check_update_source(struct clone *clone)
{
    if (!clone->request.update && !(clone->image.is_made_aside && clone->target.fd >= 0))
        return 0;
    AUTO(volumes_release) struct volumes *files = volumes_open(&clone->target, &clone->target_table, false);
    if (clone->request.update)
        note_other_name(clone, files);
    return guard(clone->request.options.allowed, GUARD_BROKEN_SOURCE, check_nothing_is_lost(clone, files));
}
