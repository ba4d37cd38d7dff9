/* A shared drive has its owner's table and no boot loader. So its copy is modelled on the card instead. */
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"

#include <string.h>

#define MBR_PRIMARIES 4

const struct table *plan_loader_table(const struct plan_input *input)
{
    return input->card ? &input->card->table : input->source;
}

uint64_t plan_first_start(const struct table *table)
{
    uint64_t first = table->disk_size;
    FOR_EACH (partition, table)
        first = min_u64(first, partition->start);
    return first;
}

/* The copy's partitions are numbered from 1, in the source's order. */
static unsigned number_on_copy(const struct plan_input *input, unsigned number)
{
    unsigned count = 0;
    FOR_EACH (from, input->source)
        count += from->number <= number && !facts_of(input, from->number)->is_skipped;
    return count;
}

static bool fits_earlier(const struct table *card, const struct table *earlier)
{
    bool needs_gpt = earlier->disk_size > (uint64_t)UINT32_MAX * earlier->sector_size;
    return (earlier->kind == card->kind || needs_gpt) && plan_first_start(earlier) >= plan_first_start(card);
}

const char *plan_why_unlike_card(const struct plan_input *input, const struct card_layout *card,
                                 const struct table *earlier)
{
    const struct table *table = &card->table;
    const struct partition *boot = table_find(table, card->boot);
    unsigned own_boot = card->boot == card->root ? input->root : input->boot;
    if (!boot || (card->boot != card->root && (!input->boot || input->boot == input->root)))
        return "it lacks the boot partition";
    FOR_EACH (partition, table)
        if (!partition->extended && !*partition->fs.type && partition->start < boot->start)
            return "it lacks the partitions that may hold the boot loader";
    unsigned count = number_on_copy(input, UINT32_MAX) + (input->options.data_directory[0] != 0);
    if (table->hybrid || (table->kind == TABLE_MBR && count > MBR_PRIMARIES))
        return "it cannot have the kind of table that the board starts from";
    if (number_on_copy(input, own_boot) != card->boot)
        return "its boot files are in a partition of another number";
    if (earlier && !fits_earlier(table, earlier))
        return "it was not laid out for the boot loader, as a new copy would be";
    return NULL;
}

void plan_model_on_card(const struct card_layout *card, struct table *table)
{
    const struct table *model = &card->table;
    uint64_t start = plan_first_start(model);
    for (size_t i = 0; i < table->count; i++) {
        struct partition *partition = &table->items[i];
        const struct partition *like = table_find(model, (unsigned)i + 1);
        bool is_alike = like && !like->extended &&
                        (like->number == card->boot || streq(like->fs.type, partition->fs.type));
        if (is_alike)
            COPY_STRING(partition->type, like->type);
        else if (table->kind != model->kind)
            COPY_STRING(partition->type, plan_type_in(model->kind, partition));
        partition->bootable = is_alike && like->bootable;
        partition->attributes = is_alike ? like->attributes : 0;
        if (model->kind == TABLE_MBR)
            partition->name[0] = '\0';
        partition->start = start;
        start = round_up(start + partition->size, MIB);
    }
    table->kind = model->kind;
    table->sector_size = model->sector_size;
    table->gpt_entries_start = model->gpt_entries_start;
    table->gpt_entry_count = model->gpt_entry_count;
    table->gpt_first_usable = model->gpt_first_usable;
    memcpy(table->first_sector, model->first_sector, sizeof(table->first_sector));
}
