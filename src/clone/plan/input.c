/* What the planner asks of its input. */
#include "bootshift/clone/plan.h"

const struct partition_facts *facts_of(const struct plan_input *input, unsigned number)
{
    return &input->facts[table_find(input->source, number) - input->source->items];
}

const struct partition *plan_source_of(const struct plan_input *input, const struct plan *plan,
                                       const struct partition *to)
{
    unsigned number = mapping_source(&plan->mapping, to->number);
    bool is_branch = to->number == plan->data || parts_write(&plan->parts, to->number);
    return table_find(input->source, number ? number : is_branch ? input->root : 0);
}

const char *plan_splits_root(const struct plan_input *input)
{
    return input->options.fs                  ? "it gets another filesystem"
           : input->options.data_directory[0] ? "a directory moves out of it"
                                              : NULL;
}

const char *plan_forces_files(const struct plan_input *input, const struct plan *plan,
                              const struct partition *from)
{
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct partition_facts *facts = facts_of(input, from->number);
    bool sector_changes = input->target_sector_size != input->source->sector_size;
    if (facts->rebuilt_because)
        return facts->rebuilt_because;
    if (!filesystem->map && !plan->exact)
        return "this filesystem needs making anew to get a new UUID";
    if (filesystem->map &&
        (facts->fs.unit < input->target_sector_size ||
         (filesystem->needs_own_sector && sector_changes && facts->fs.unit != input->target_sector_size)))
        return "the target's sectors are of another size";
    if (input->options.excludes && from->number == plan->resizable)
        return "--exclude picks files";
    if (facts->live && filesystem->holds_tree && !facts->traceable)
        return "this kernel cannot trace writes";
    return facts->fs.fixed_uuid && !input->options.keep_ids ? "its UUID cannot be changed in place" : NULL;
}

/* The data partition or root; on a disk without a system the largest filesystem that can change size. */
unsigned plan_choose_resizable(const struct plan_input *input)
{
    const struct partition *chosen = NULL;
    bool has_data = table_find(input->source, input->data) && !facts_of(input, input->data)->is_skipped;
    bool is_about_root = input->root && (input->options.excludes || plan_splits_root(input));
    unsigned wanted = has_data && !is_about_root ? input->data : input->root;
    FOR_EACH (partition, input->source) {
        const struct filesystem *filesystem = filesystem_find(partition->fs.type);
        if (filesystem && filesystem->holds_tree && !facts_of(input, partition->number)->is_skipped &&
            (filesystem->finish || !input->options.raw) &&
            (wanted ? partition->number == wanted : !chosen || partition->size > chosen->size))
            chosen = partition;
    }
    return chosen ? chosen->number : 0;
}

unsigned plan_find_data_branch(const struct plan_input *input)
{
    const struct partition *last = NULL;
    FOR_EACH (partition, input->source)
        if (shape_branch_on(&input->shape, partition->number) &&
            !facts_of(input, partition->number)->is_skipped && (!last || partition->start > last->start))
            last = partition;
    return last ? last->number : 0;
}

/* Only a last partition can grow where it lies. A root before it would stay too small for good. */
unsigned plan_choose_shrunk(const struct plan_input *input)
{
    const struct partition *data = table_find(input->source, plan_find_data_branch(input));
    return data && filesystem_kind(data->fs.type)->holds_tree ? data->number : plan_choose_resizable(input);
}

const char *plan_raw_options(const struct plan_input *input)
{
    FOR_EACH (partition, input->source)
        if (input->options.keep_ids && filesystem_kind(partition->fs.type)->needs_unique_uuid)
            return input->options.is_raw_implied ? "--keep-ids" : "--raw and --keep-ids";
    return "--raw";
}
