/*
 * --skip, --data and --fs, as far as the geometry goes. They make an outline: the source as it would be with
 * those changes, which the usual rules lay out.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"

#include <stdio.h>
#include <string.h>

#define MBR_PRIMARIES 4
#define BREATHING_ROOM (32 * MIB)

struct outline {
    struct plan_input input;
    struct table table;
    unsigned data; /* its number here; 0 for none */
};

static struct partition *insert(struct outline *outline, const struct partition *partition,
                                const struct partition_facts *facts)
{
    struct table *table = &outline->table;
    size_t at = table->count++;
    for (; at && table->items[at - 1].number > partition->number; at--) {
        table->items[at] = table->items[at - 1];
        outline->input.facts[at] = outline->input.facts[at - 1];
    }
    table->items[at] = *partition;
    outline->input.facts[at] = *facts;
    return &table->items[at];
}

static bool keeps_a_logical(const struct plan_input *input)
{
    FOR_EACH (from, input->source)
        if (partition_is_logical(input->source, from) && !facts_of(input, from->number)->is_skipped)
            return true;
    return false;
}

static bool follows_a_gap(const struct plan_input *input, const struct partition *partition)
{
    FOR_EACH (from, input->source)
        if (from->start < partition->start && facts_of(input, from->number)->is_skipped)
            return true;
    return false;
}

static void add_kept(const struct plan_input *input, struct outline *out)
{
    bool skips_a_logical = false;
    FOR_EACH (from, input->source)
        skips_a_logical |=
            partition_is_logical(input->source, from) && facts_of(input, from->number)->is_skipped;
    FOR_EACH (from, input->source) {
        struct partition_facts facts = *facts_of(input, from->number);
        if (facts.is_skipped || (from->extended && skips_a_logical && !keeps_a_logical(input)))
            continue;
        facts.follows_gap = follows_a_gap(input, from);
        facts.rebuilt_because = from->number == input->root ? plan_splits_root(input) : NULL;
        if (facts.rebuilt_because)
            facts.fs = input->root_part;
        struct partition *partition = insert(out, from, &facts);
        if (from->number == input->root && input->options.fs)
            COPY_STRING(partition->fs.type, input->options.fs);
    }
}

/* An MBR's last partition decides whether the next is a logical one. */
static int choose_data_number(const struct table *table, const struct partition *last, unsigned *out)
{
    unsigned highest = table->items[table->count - 1].number;
    unsigned limit = table->kind == TABLE_GPT            ? table->gpt_entry_count
                     : partition_is_logical(table, last) ? PARTITION_LIMIT
                                                         : MBR_PRIMARIES;
    *out = highest < limit ? highest + 1 : 0;
    for (unsigned number = 1; number <= limit && !*out; number++)
        *out = table_find(table, number) ? 0 : number;
    return *out && table->count < PARTITION_LIMIT
               ? 0
               : with_remedy(refuse("the partition table has no entry left for --data"),
                             "Leave a partition off with --skip N, or give one the room with --grow N.");
}

static int add_data(const struct plan_input *input, struct outline *out)
{
    struct table *table = &out->table;
    const struct partition *last = table->items;
    FOR_EACH (partition, table)
        last = !partition->extended && (last->extended || partition->start > last->start) ? partition : last;
    struct partition data = {.start = round_up(last->start + last->size, MIB) + MIB};
    COPY_STRING(data.fs.type, table_find(table, input->root)->fs.type);
    COPY_STRING(data.type, table->kind == TABLE_GPT ? plan_gpt_type(&data) : "83");
    data.size = filesystem_room_for(filesystem_find(data.fs.type), &input->data_part);
    TRY(choose_data_number(table, last, &data.number));
    FOR_EACH (partition, table)
        if (partition->extended && partition_is_logical(table, &data))
            partition->size = data.start + data.size - partition->start;
    insert(out, &data,
           &(struct partition_facts){
               .fs = input->data_part, .follows_gap = true, .rebuilt_because = "it is new"});
    out->data = out->input.options.grow = data.number;
    return 0;
}

uint64_t plan_shrunk_size(const char *type, const struct fs_facts *facts)
{
    uint64_t least = filesystem_room_for(filesystem_find(type), facts);
    return round_up(least + least / 16 + BREATHING_ROOM, MIB);
}

static int lay_out(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    return (input->host || input->source->is_shared ? plan_beside_geometry : plan_geometry)(input, plan,
                                                                                            notes);
}

/* Laid out once with room to spare, to learn where the partitions end. */
static int lay_out_shrunk(struct plan_input *small, struct plan *plan, struct notes *notes)
{
    const struct partition *shrunk = table_find(small->source, plan_choose_shrunk(small));
    struct partition_facts *facts = &small->facts[shrunk - small->source->items];
    uint64_t size =
        round_up(plan_header_size(small, shrunk), MIB) + plan_shrunk_size(shrunk->fs.type, &facts->fs);
    small->options.no_grow = true;
    facts->shrunk_size = size < shrunk->size ? size : 0;
    small->target_size += size + small->options.root_size + small->options.boot_size + GIB;
    TRY(lay_out(small, plan, notes));
    uint64_t end = 0;
    FOR_EACH (partition, &plan->table)
        if (!partition->extended)
            end = max_u64(end, partition->start + partition->size);
    small->target_size = round_up(end, MIB) + (plan->table.kind == TABLE_GPT ? MIB : 0);
    return lay_out(small, plan, notes);
}

/* The kernel numbers logical partitions in their order. `numbers` are in step with the outline. */
static int close_ranks(const struct outline *outline, struct table *table, unsigned *numbers)
{
    unsigned next = MBR_PRIMARIES + 1;
    FOR_EACH (partition, table) {
        size_t index = (size_t)(table_find(&outline->table, partition->number) - outline->table.items);
        bool moves_up = partition_is_logical(table, partition) && partition->number != next++;
        if (moves_up && outline->input.options.keep_ids)
            return with_remedy(
                refuse("partition %u would get another number, and with it another ID", partition->number),
                "Drop --keep-ids.");
        numbers[index] = partition->number = moves_up ? next - 1 : partition->number;
    }
    return 0;
}

/* A root that has had to shrink has left the new partition no more than its files need. */
static int check_room_for_data(const struct plan_input *input, const struct plan *plan)
{
    const struct partition *root = table_find(input->source, input->root);
    const struct partition *copy = table_find(&plan->table, plan->numbers[root - input->source->items]);
    if (input->options.root_size || !copy || copy->size >= root->size)
        return 0;
    return with_remedy(refuse("the root has %s, which leaves the target no room for a partition for %s",
                              format_size(root->size).text, input->options.data_directory),
                       "Make the root smaller with --root-size. Its files need about %s.",
                       format_size(plan_shrunk_size(copy->fs.type, &input->root_part)).text);
}

int plan_outline(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    AUTO_FREE struct outline *outline = xalloc(sizeof(*outline));
    unsigned numbers[PARTITION_LIMIT] = {0};
    outline->input = *input;
    outline->input.source = &outline->table;
    outline->table = *input->source;
    outline->table.count = outline->table.kept_count = 0;
    add_kept(input, outline);
    if (input->options.data_directory[0])
        TRY(add_data(input, outline));
    TRY((input->options.shrink ? lay_out_shrunk(&outline->input, plan, notes)
                               : lay_out(&outline->input, plan, notes)));
    if (plan->is_rearranged)
        memcpy(numbers, plan->numbers, sizeof(numbers));
    else
        TRY(close_ranks(outline, &plan->table, numbers));
    memset(plan->numbers, 0, sizeof(plan->numbers));
    for (size_t i = 0; i < outline->table.count; i++) {
        unsigned number = outline->table.items[i].number;
        if (number == outline->data)
            plan->data = numbers[i];
        else
            plan->numbers[table_find(input->source, number) - input->source->items] = numbers[i];
    }
    if (plan->data)
        return check_room_for_data(input, plan);
    return outline->data
               ? with_remedy(
                     refuse("%s", input->host_partition
                                      ? "a named partition takes root alone, and leaves no room for --data"
                                      : "the drive's table has no entry left for --data"),
                     "Drop --data.")
               : 0;
}
