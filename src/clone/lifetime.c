/* Making a clone's state, and releasing all that it holds. */
#include "bootshift/clone/clone.h"
#include "clone/steps.h"

struct clone *clone_new(struct notes *notes)
{
    struct clone *clone = xalloc(sizeof(*clone));
    clone->notes = notes;
    clone->source = clone->card = clone->damaged_source = clone->target = clone->image.earlier =
        MEDIUM_CLOSED;
    clone->interrupted = COMMIT_CLOSED;
    clone->services.units = &clone->request.stop_units;
    return clone;
}

void clone_free(struct clone **freed)
{
    struct clone *clone = *freed;
    helper_release(&clone->services.janitor);
    chain_free(&clone->facts.chain);
    staged_v1_free(&clone->staged);
    commit_close(&clone->interrupted);
    volumes_release(&clone->source_files);
    medium_close(&clone->source);
    medium_close(&clone->damaged_source);
    medium_close(&clone->card);
    medium_close(&clone->target);
    image_release(&clone->image);
    encryption_release(&clone->encryption);
    extents_free(&clone->plan.input.loader_sectors);
    extents_free(&clone->plan.input.source_keys);
    extents_free(&clone->plan.input.target_keys);
    shape_free(&clone->plan.input.shape);
    plan_free(&clone->plan.layout);
    lineage_free(&clone->facts.lineage);
    mapping_free(&clone->facts.pairing);
    strings_free(&clone->facts.partner.own_files);
    patches_free(&clone->plan.table_sectors);
    edits_free(&clone->plan.edits);
    strings_free(&clone->request.excludes);
    strings_free(&clone->request.stop_units);
    strings_free(&clone->outcome.damaged_files);
    free_pointer(freed);
}
