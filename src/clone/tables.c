/* The two disks' tables: reading the source's, and what takes the place of the target's. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "clone/steps.h"

#include <fcntl.h>
#include <string.h>

/* --rescue also gets at the files of a disk whose update was cut short. */
int clone_parse_source_table(const struct clone *clone, struct table *out)
{
    const struct medium *source = &clone->source;
    struct unfinished mark;
    if (clone->request.rescue && unfinished_read(source, &mark) > 0 && mark.is_update) {
        TRY(unfinished_read_table(source, out));
        return 1;
    }
    return table_read_entries(source, out);
}

int clone_prepare_table_sectors(struct clone *clone)
{
    const struct plan *plan = &clone->plan.layout;
    if (!plan->verbatim && !clone->request.update)
        return table_render(&plan->table, &clone->plan.table_sectors);
    const struct medium *holder = plan->verbatim ? &clone->source : &clone->target;
    AUTO_CLOSE int fd = TRY(medium_reopen(holder, O_RDONLY));
    TRY(table_take_sectors(fd, holder->path, &plan->table, &clone->plan.table_sectors));
    char *first = clone->plan.table_sectors.items[0].bytes.data;
    memcpy(first, plan->table.first_sector, 440);
    put_be(first + 510, 2, 0x55aa);
    return 0;
}

bool has_lost_log(const struct clone *clone)
{
    return clone->request.update && clone->facts.found_mark && clone->facts.mark.has_log;
}

int clone_mark_unfinished(const struct clone *clone)
{
    /* Filesystems that a lost log left half replayed stay marked as such, with a link that leads nowhere. */
    struct unfinished mark = {
        .is_update = clone->request.update, .seed = clone->plan.input.seed, .has_log = has_lost_log(clone)};
    COPY_STRING(mark.source_id, clone->facts.source_table.id);
    return unfinished_write(&clone->target, &mark);
}
