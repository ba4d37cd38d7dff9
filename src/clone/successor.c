/* A backup that is made anew pushes an older image out, so it has to pass the guards of an update. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/fs/packed_view.h"
#include "bootshift/system/unlock.h"
#include "clone/steps.h"

static int admit_as_update(struct clone *update)
{
    const char *path = update->request.predecessor;
    if (!is_packed_name(path))
        TRY(medium_open(path, &update->target));
    else if (packed_browse(path, &update->target) < 0)
        return ERROR_FAILED;
    TRY(table_read(&update->target, &update->facts.target_table));
    TRY(system_unlock(&update->target, &update->facts.target_table, 0, true));
    TRY(clone_relate(update));
    return clone_admit(update);
}

int clone_admit_successor(const struct clone *clone)
{
    if (!clone->request.predecessor)
        return 0;
    /* It borrows all that is known of the source, and owns only what is cleared here. */
    AUTO_FREE struct clone *update = xalloc(sizeof(*update));
    *update = *clone;
    update->request.update = true;
    update->target = MEDIUM_CLOSED;
    update->image = (struct image){.earlier = MEDIUM_CLOSED};
    update->facts.lineage = (struct lineage){0};
    update->facts.pairing = (struct mapping){0};
    int status = admit_as_update(update);
    medium_close(&update->target);
    lineage_free(&update->facts.lineage);
    mapping_free(&update->facts.pairing);
    if (status != ERROR_FAILED)
        return status;
    /* A damaged image is the best reason for a new one. */
    note_add(clone->notes, NOTE_WARNING, "earlier-image-unreadable", "%s could not be compared: %s.",
             clone->request.predecessor, error_last()->cause);
    return interrupt_check();
}
