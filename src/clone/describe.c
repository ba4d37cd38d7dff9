/* What the copy engines are told of each partition. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/disk/keys.h"
#include "bootshift/fs/mount.h"
#include "bootshift/system/system.h"
#include "clone/head_start.h"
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
    if (clone->head_start)
        TRY(head_start_await(clone->head_start));
    if (clone->request.will_catch_up && TRY(partition_mount_find(copy->source, copy->from, &mounted)))
        follower_start_over(copy->source, mounted.items);
    return services_stop(&clone->services);
}

static struct partition_copy describe(struct clone *clone, const struct partition *from,
                                      const struct partition *to)
{
    static char *record_path[] = {RECORD_PATH, DATA_KEY_PATH, NULL};
    static const struct strings record = {record_path, 1}, record_and_key = {record_path, 2};
    size_t index = (size_t)(to - clone->plan.layout.table.items);
    const struct step *step = &clone->plan.layout.steps[index];
    bool has_parts = parts_write(&clone->plan.layout.parts, to->number);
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
        .parts = has_parts ? &clone->plan.layout.parts : NULL,
        .target_table = &clone->plan.layout.table,
        .excludes =
            has_parts || from->number == clone->plan.layout.resizable ? &clone->request.excludes : NULL,
        .spared = !clone->request.update                    ? NULL
                  : to->luks.is_open && !from->luks.is_open ? &record_and_key
                                                            : &record,
        .before_last_round = approach_instant,
        .context = clone,
        .totals = &clone->outcome.totals,
        .origin.instant = epoch_nanoseconds(),
    };
}

struct partition_copy clone_describe_copy(struct clone *clone, const struct partition *to)
{
    return describe(clone, plan_source_of(&clone->plan.input, &clone->plan.layout, to), to);
}

bool clone_next_copy(struct clone *clone, const struct partition *to, size_t *position,
                     struct partition_copy *out)
{
    const struct parts *parts = &clone->plan.layout.parts;
    if (!parts_write(parts, to->number)) {
        *out = clone_describe_copy(clone, to);
        return (*position)++ == 0;
    }
    while (parts->items[0].to == to->number && *position < parts->count) {
        const struct parts earlier = {parts->items, *position};
        const struct part *part = &parts->items[(*position)++];
        if (parts_read(&earlier, part->from))
            continue;
        *out = describe(clone, table_find(&clone->facts.source_table, part->from),
                        table_find(&clone->plan.layout.table, part->to));
        out->reuse |= parts_write(&earlier, part->to);
        return true;
    }
    return false;
}

int update_measure(struct clone *clone)
{
    const struct table *table = &clone->plan.layout.table;
    clone->plan.new_bytes = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct partition_copy copy;
        struct files_room room;
        uint64_t promised = 0;
        clone->plan.is_tight[i] = false;
        for (size_t position = 0; clone->plan.layout.steps[i].reuse &&
                                  clone_next_copy(clone, &table->items[i], &position, &copy);) {
            copy.promised = promised;
            TRY(copy_files_measure(&copy, 0, &room));
            TRY(plan_advise_on_room(&clone->plan.input, copy.from, copy_files_check_room(&room)));
            clone->plan.is_tight[i] |= !room.holds_both;
            promised += room.new_bytes;
        }
        clone->plan.new_bytes += promised;
    }
    return 0;
}
