/* What the copy engines are told of each partition. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/fs/mount.h"
#include "bootshift/system/system.h"
#include "clone/steps.h"

bool keeps_target_data(const struct clone *clone)
{
    return clone->request.update || (clone->request.resume && clone->facts.found_mark);
}

/* What was written before the instant need not be caught up with. */
static int approach_instant(const struct partition_copy *copy)
{
    struct clone *clone = copy->context;
    AUTO(users_free) struct users mounted = {0};
    if (clone->request.will_catch_up && TRY(partition_mount_find(copy->source, copy->from, &mounted)))
        follower_start_over(copy->source, mounted.items);
    return services_stop(&clone->services);
}

struct partition_copy clone_describe_copy(struct clone *clone, const struct partition *to)
{
    static char *record_path[] = {RECORD_PATH, NULL};
    static const struct strings record = {record_path, 1};
    size_t index = (size_t)(to - clone->plan.layout.table.items);
    const struct step *step = &clone->plan.layout.steps[index];
    const struct partition *from = plan_source_of(&clone->plan.input, &clone->plan.layout, to);
    return (struct partition_copy){
        .source = &clone->source,
        .target = &clone->target,
        .from = from,
        .to = to,
        .facts = &facts_of(&clone->plan.input, from->number)->fs,
        .whole = step->method == METHOD_WHOLE,
        .compare = keeps_target_data(clone),
        .rescue = clone->request.rescue,
        .tolerate_outrun = clone->request.tolerate_outrun,
        .reuse = step->reuse,
        .make_room = clone->plan.is_tight[index],
        .excludes = from->number == clone->plan.layout.resizable ? &clone->request.excludes : NULL,
        .spared = clone->request.update ? &record : NULL,
        .before_last_round = approach_instant,
        .context = clone,
        .totals = &clone->outcome.totals,
        .origin.instant = epoch_nanoseconds(),
    };
}

int update_measure(struct clone *clone)
{
    clone->plan.new_bytes = 0;
    for (size_t i = 0; i < clone->plan.layout.table.count; i++) {
        struct files_room room;
        if (!clone->plan.layout.steps[i].reuse)
            continue;
        struct partition_copy copy = clone_describe_copy(clone, &clone->plan.layout.table.items[i]);
        TRY(copy_files_measure(&copy, 0, &room));
        TRY(copy_files_check_room(&copy, &room));
        clone->plan.is_tight[i] = !room.holds_both;
        clone->plan.new_bytes += room.new_bytes;
    }
    return 0;
}
