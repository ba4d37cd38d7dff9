/* What the planner asks of its input. */
#include "bootshift/clone/plan.h"

const struct partition_facts *facts_of(const struct plan_input *input, unsigned number)
{
    return &input->facts[table_find(input->source, number) - input->source->items];
}

const struct partition *plan_source_of(const struct plan_input *input, const struct plan *plan,
                                       const struct partition *to)
{
    return table_find(input->source, mapping_source(&plan->mapping, to->number));
}

const char *plan_forces_files(const struct plan_input *input, const struct plan *plan,
                              const struct partition *from)
{
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct partition_facts *facts = facts_of(input, from->number);
    bool sector_changes = input->target_sector_size != input->source->sector_size;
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
