/* A clone's dealings with the boot chain: surveying the source's, and editing and checking the copy's. */
#include "clone/steps.h"

#include "bootshift/base/error.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/growth.h"
#include "bootshift/system/second_board.h"
#include "bootshift/system/system.h"

#include <string.h>

bool clone_keeps_ids(const struct clone *clone)
{
    return clone->request.options.keep_ids ||
           (clone->request.update && streq(clone->facts.target_table.id, clone->facts.source_table.id));
}

int clone_advise_keeping_ids(const struct clone *clone, int status)
{
    const struct clone_request *request = &clone->request;
    if (status != ERROR_REFUSED || clone_keeps_ids(clone) || request->options.encrypt ||
        request->options.fs || *request->options.data_directory ||
        strstr(error_last()->remedy, "--raw --keep-ids"))
        return status;
    AUTO_FREE char *other = xstrdup(strstr(error_last()->remedy, "--keep-ids") ? "" : error_last()->remedy);
    bool shrinks = request->options.shrink;
    FOR_EACH (partition, &clone->facts.source_table)
        shrinks &= !filesystem_kind(partition->fs.type)->needs_unique_uuid;
    return with_remedy(
        status,
        "For a copy that can take its place, and is never attached beside it, run 'sudo bootshift "
        "clone --keep-ids%s %s %s'.%s%s",
        shrinks ? " --shrink" : "", clone->source.path,
        clone->target.fence.is_up ? "backup.img" : request->target, *other ? " " : "", other);
}

/* A copy with the source's IDs starts as the source does, whatever bootshift makes of its boot files. */
static int load_leniently(const struct clone *clone, struct volumes *volumes, const struct root_hints *hints,
                          struct boot_chain *chain)
{
    int status = chain_load(volumes, &clone->facts.source_table, hints, chain);
    if (status >= 0)
        return chain_note_root(chain, clone->notes);
    if (status != ERROR_REFUSED || (hints->root && !table_find(&clone->facts.source_table, hints->root)))
        return status;
    note_add(clone->notes, NOTE_WARNING, "system-unchecked", "The boot files are copied as they are: %s.",
             error_last()->cause);
    chain_free(chain);
    return 0;
}

static int survey_source(struct clone *clone, const struct root_hints *hints)
{
    AUTO(notes_free) struct notes findings = {0};
    TRY(chain_survey(clone->source_files, &clone->facts.source_table, hints, &clone->facts.chain,
                     clone->notes));
    /* What is wrong with the source would be wrong with the copy, unless the new references mend it. */
    TRY(chain_check(&(struct attached_disk){clone->source.path,
                                            &clone->facts.source_table,
                                            clone->source_files,
                                            {.root = clone->facts.chain.root}},
                    NULL, 0, &findings));
    FOR_EACH (finding, &findings)
        if (finding->level == NOTE_FAULT && !streq(finding->code, "needs-initramfs"))
            return with_remedy(refuse("the copy would not boot: %s", finding->text), "%s",
                               finding->remedy ? finding->remedy : "");
    TRY(chain_check_subvolume_ids(&clone->facts.chain));
    return clone->request.update || clone->request.rescue ? 0 : clone_search_raw_areas(clone);
}

int clone_survey_boot_chain(struct clone *clone)
{
    const struct root_hints hints = {.running_name =
                                         clone->facts.source_is_running ? clone->source.drive.name : NULL,
                                     .root = clone->request.root};
    TRY(clone_keeps_ids(clone) ? load_leniently(clone, clone->source_files, &hints, &clone->facts.chain)
                               : clone_advise_keeping_ids(clone, survey_source(clone, &hints)));
    clone->facts.source_is_hidden = clone->facts.chain.has_system && chain_is_hidden(&clone->facts.chain);
    return 0;
}

int clone_personalise(const struct clone *clone, const struct boot_chain *chain, bool only_foresee,
                      struct edits *edits)
{
    const struct plan *plan = &clone->plan.layout;
    const struct plan_options *options = &clone->request.options;
    if (clone->request.hostname)
        TRY(second_board_edits(chain, clone->request.hostname, only_foresee, edits, clone->notes));
    if (clone->image.grows_itself)
        return growth_add(chain, &plan->table, clone_find_shrunk(clone, &plan->table, &plan->mapping)->number,
                          edits, clone->notes);
    /* A shrunk image that is only unpacked or copied goes on waiting for its disk. */
    bool has_its_size = !clone->target.is_image || options->no_grow || options->root_size ||
                        plan->table.disk_size > clone->facts.source_table.disk_size;
    return has_its_size ? growth_remove(chain, edits) : 0;
}

/* A disk whose boot files are hidden, so that the board starts another, still gives a copy that starts. */
static int reveal(const struct clone *clone, struct volumes *copy, const struct root_hints *hints)
{
    AUTO(chain_free) struct boot_chain chain = {0};
    AUTO(edits_free) struct edits edits = {0};
    if (!clone->facts.source_is_hidden || clone->plan.input.options.keep_ids)
        return 0;
    TRY(chain_load(copy, &clone->facts.source_table, hints, &chain));
    TRY(chain_reveal(&chain, &edits));
    return edits_apply(&edits, copy);
}

/* Until it is edited, the copy's fstab says where the source keeps its files. */
static struct root_hints hints_for_copy(const struct clone *clone, struct shape *shape)
{
    const struct plan *plan = &clone->plan.layout;
    struct root_hints hints = {.running_name =
                                   clone->facts.source_is_running ? clone->source.drive.name : NULL,
                               .root = clone->plan.input.root};
    if (!plan->parts.count)
        return hints;
    shape_copy(&plan->mapping.to, shape);
    shape_locate(shape, &plan->projected);
    hints.shape = shape;
    hints.subvolume = mapping_converts(&plan->mapping) ? shape_find(shape, "/")->volume.subvolume : NULL;
    return hints;
}

/* From the copy's own files: the source's may have changed between the plan and the snapshot. */
int clone_edit_boot_files(struct clone *clone, struct volumes *copy)
{
    AUTO(chain_free) struct boot_chain chain = {0};
    AUTO(edits_free) struct edits edits = {0};
    AUTO(shape_free) struct shape shape = {0};
    const struct root_hints hints = hints_for_copy(clone, &shape);
    TRY(reveal(clone, copy, &hints));
    /* The boot files that stay on the card say how the copy is started. */
    AUTO(volumes_release)
    struct volumes *card = volumes_open(&clone->source, &clone->facts.source_table, false);
    AUTO(volumes_return) struct volumes *borrower = copy;
    if (clone->plan.layout.table.is_shared)
        volumes_borrow(borrower, card);
    TRY(clone_keeps_ids(clone)
            ? load_leniently(clone, copy, &hints, &chain)
            : chain_survey(copy, &clone->facts.source_table, &hints, &chain, clone->notes));
    if (!chain.details)
        return 0;
    if (!chain.has_system && clone->facts.chain.has_system)
        return with_remedy(fault("the copy holds no system, though the source does"),
                           "Check what --exclude leaves out.");
    TRY(chain_retarget(&chain, &clone->plan.retarget, &edits, clone->notes));
    TRY(clone_personalise(clone, &chain, false, &edits));
    TRY(clone_write_data_key(clone, &chain));
    return edits_apply(&edits, copy);
}

int clone_check_boot_chain(struct clone *clone)
{
    AUTO(notes_free) struct notes findings = {0};
    AUTO(volumes_release)
    struct volumes *copy = volumes_open(&clone->target, &clone->plan.layout.table, false);
    AUTO(volumes_release)
    struct volumes *source = volumes_open(&clone->source, &clone->facts.source_table, false);
    clone->outcome.has_system =
        TRY(chain_check(&(struct attached_disk){clone->target.path,
                                                &clone->plan.layout.table,
                                                copy,
                                                {.root = mapping_target(&clone->plan.layout.mapping,
                                                                        clone->plan.input.root)}},
                        &(struct attached_disk){clone->source.path,
                                                &clone->facts.source_table,
                                                source,
                                                {.root = clone->plan.input.root}},
                        1, &findings));
    const struct note *first = notes_first(&findings, NOTE_FAULT);
    FOR_EACH (finding, &findings)
        if (finding != first)
            note_copy(clone->notes, finding);
    return first ? fault("the copy would not boot: %s", first->text) : 0;
}
